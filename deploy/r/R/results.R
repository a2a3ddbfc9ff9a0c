# Runs and forecasts, and the tables and maps in their folders.

new_run <- function(folder, result, study = NULL) {
  own <- file.path(folder, c(INPUTS, "example"), "study.toml")
  result$study <- if (is.null(study)) Find(file.exists, own) else study
  structure(c(list(folder = folder), result), class = "rovedist_run")
}

new_forecast <- function(folder, record) {
  structure(c(list(folder = folder), record), class = "rovedist_forecast")
}

rd_open <- function(folder) {
  folder <- folder_of(folder)
  file <- Find(file.exists, file.path(folder, c("result.json", "forecast.json")))
  if (is.null(file)) refuse(folder, " holds no finished fit or forecast. rd_status() shows how far a run is.")
  found <- parse_output(readLines(file, encoding = "UTF-8", warn = FALSE), file)
  if (basename(file) == "result.json") new_run(folder, found) else new_forecast(folder, found)
}

# The files with this suffix, named without it.
files_in <- function(folder, suffix) {
  pattern <- paste0("[.]", suffix, "$")
  files <- list.files(folder, pattern, full.names = TRUE)
  stats::setNames(files, sub(pattern, "", basename(files)))
}

one_of <- function(files, name, what) {
  if (length(name) != 1 || !name %in% names(files)) {
    known <- if (length(files)) toString(names(files), width = 1000) else "none"
    refuse("There is no ", what, " \"", toString(name), "\", or not yet. There are: ", known, ".")
  }
  files[[name]]
}

# The columns that hold users' names, which may look like numbers or like NA.
NAME_COLUMNS <- c("animal", "site", "layer", "level", "map")

read_table <- function(file) {
  table <- utils::read.csv(
    file,
    colClasses = "character", na.strings = "", check.names = FALSE, encoding = "UTF-8"
  )
  table[] <- Map(function(values, name) {
    if (name %in% NAME_COLUMNS) {
      sub("^'(?=\\s*[-=+@])", "", values, perl = TRUE) # which guards against a spreadsheet's formulas
    } else if (name == "time") {
      as.POSIXct(values, format = "%Y-%m-%dT%H:%M:%S", tz = "UTC")
    } else if (any(values %in% c("True", "False"))) {
      values == "True"
    } else {
      utils::type.convert(values, as.is = TRUE)
    }
  }, table, names(table))
  table
}

rd_table <- function(x, name = NULL) {
  files <- files_in(folder_of(x), "csv")
  if (is.null(name)) names(files) else read_table(one_of(files, name, "table"))
}

rd_tracks <- function(run, name = "regularised-fixes") {
  crs <- rd_open(run)$crs
  sf::st_as_sf(rd_table(run, name), coords = c("x", "y"), crs = sf::st_crs(if (is.null(crs)) NA else crs))
}

# A forecast's files by site, since a name that is not safe as a file name was changed.
by_site <- function(x, files) {
  if (inherits(x, "rovedist_forecast")) {
    at <- match(paste0(names(files), ".tif"), x$sites$map)
    names(files)[!is.na(at)] <- x$sites$site[at[!is.na(at)]]
  }
  files
}

rd_map <- function(x, name = NULL) {
  x <- rd_open(x)
  files <- by_site(x, files_in(c(x$folder, file.path(x$folder, "maps")), "tif"))
  if (is.null(name)) {
    return(names(files))
  }
  map <- terra::rast(one_of(files, name, "map"))
  names(map) <- name
  map
}

rd_ranges <- function(forecast) {
  files <- files_in(folder_of(forecast), "geojson")
  if (!length(files)) refuse("There are no ranges with a reference system in ", folder_of(forecast), ".")
  do.call(rbind, unname(lapply(files, sf::st_read, quiet = TRUE, drivers = "GeoJSON")))
}
