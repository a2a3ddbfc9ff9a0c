# Writing a study file from R's arguments.

# The keys of [tracks]. Any other belongs to [model], unless it is named here.
TRACKS_KEYS <- c(
  "interval", "tolerance", "crs", "columns", "sheet", "encoding", "decimal", "date_order",
  "timezone", "start", "end", "exclude", "deployments", "animals", "covariates", "nodata",
  "max_speed", "filter", "keep", "drop"
)
OTHER_KEYS <- c("cell", "grid", "periods", "optimiser")

rd_study <- function(tracks, layers = list(), ..., dir = tempfile("study-")) {
  keys <- Filter(Negate(is.null), list(...))
  check_named(keys, "key of the study")
  dir <- absolute(dir)
  private_folder(dir)
  file_of <- function(x, name) if (is.character(x)) absolute(x) else table_file(x, dir, name)$relative

  if (inherits(tracks, "move2") && is.null(keys[["animals"]]) && !is.null(keys[["by"]])) {
    keys$animals <- move2_animals(tracks)
  }
  of_tracks <- c(list(files = file_of(tracks, "tracks")), keys[names(keys) %in% TRACKS_KEYS])
  for (name in intersect(c("deployments", "animals"), names(keys))) {
    of_tracks[[name]] <- file_of(keys[[name]], name)
  }
  if (is.null(of_tracks[["interval"]])) of_tracks$interval <- usual_interval(of_tracks, dir)

  if (is_raster(layers)) layers <- stats::setNames(as.list(as_raster(layers)), names(layers))
  if (is_data(layers)) refuse("layers must be a named list, as in list(forest = forest).")
  check_named(layers, "layer")
  tables <- list(
    tracks = of_tracks,
    grid = c(as.list(keys[["grid"]]), keys[names(keys) == "cell"]),
    periods = keys[["periods"]],
    layers = Map(layer_table, as.list(layers), names(layers), dir),
    model = keys[!names(keys) %in% c(TRACKS_KEYS, OTHER_KEYS)],
    optimiser = keys[["optimiser"]]
  )
  write_toml(list(), path <- file.path(dir, "study.toml"), tables)
  Sys.chmod(path, "600", use_umask = FALSE)
  path
}

move2_animals <- function(tracks) {
  animals <- as.data.frame(attr(tracks, "track_data"))
  id <- attr(tracks, "track_id_column")
  cbind(animal = as.character(animals[[id]]), animals[setdiff(names(animals), c(id, "animal"))])
}

# The interval that `init` finds in the tracks.
usual_interval <- function(keys, dir) {
  on.exit(unlink(draft))
  draft <- tempfile("draft-", dir, ".toml")
  beside <- function(files) ifelse(file.exists(file.path(dir, files)), file.path(dir, files), files)
  options <- keys[names(keys) %in% c("crs", "timezone", "date_order", "decimal", "sheet", "encoding")]
  options$column <- keys[["columns"]]
  options$deployments <- if (!is.null(keys[["deployments"]])) beside(keys[["deployments"]])
  interval <- call_engine("init", beside(keys$files), c(options, out = draft))$interval
  if (is.null(interval)) refuse("The tracks have no times. Give the time between rows, as in interval = \"6h\".")
  message("The interval is ", interval, ", as the tracks show. Set interval = for another.")
  interval
}

# A layer is its data or files, alone or as the first element of a list of its keys.
layer_table <- function(layer, name, dir) {
  keys <- if (is.list(layer) && !is.object(layer)) layer else list(layer)
  at <- which(c(names(keys), "")[seq_along(keys)] %in% c("", NA, "file", "files"))
  if (length(at) != 1) refuse("Layer ", name, " needs one raster, sf object or file, and names for its keys.")
  data <- keys[[at]]
  keys <- keys[-at]
  if (is.character(data)) {
    is_series <- length(data) > 1 || (grepl("*", data, fixed = TRUE) || dir.exists(data) && !grepl("[.]gdb/?$", data))
    is_series <- is_series || identical(names(layer)[at], "files")
    return(c(stats::setNames(list(absolute(data)), if (is_series) "files" else "file"), keys))
  }
  if (!is_raster(data) && !inherits(data, c("sf", "sfc", "SpatVector"))) {
    refuse("Layer ", name, " must be a SpatRaster, an sf object or a file, not ", class(data)[1], ".")
  }
  if (is_raster(data) && all(terra::is.factor(as_raster(data))) && is.null(keys[["classes"]])) {
    own <- category_keys(as_raster(data))
    if (is.null(keys[["kind"]]) || keys[["kind"]] == own$kind) keys <- c(keys, own[!names(own) %in% names(keys)])
  }
  c(list(file = data_file(data, dir, name)$relative), keys)
}

is_study <- function(x) {
  inherits(x, "rovedist_run") || is.character(x) && length(x) == 1 && grepl("[.]toml$", x, ignore.case = TRUE)
}

# Calls `command` with a study file: the one that was given, or one that is written to `dir`.
# If that fails, the folder is put back as it was, since it may hold the study of an earlier run.
with_study <- function(tracks, layers, keys, dir, command) {
  if (is_study(tracks)) {
    if (length(layers) || length(keys)) {
      refuse("A study has its own layers and keys, so ", c(names(keys), "layers")[1], " cannot be given with it.")
    }
    if (is.character(tracks)) {
      return(command(absolute(tracks)))
    }
    if (is.null(tracks$study)) refuse("The study file of this run is not known. Give it in place of the run.")
    return(command(tracks$study))
  }
  study <- file.path(dir, "study.toml")
  earlier <- if (file.exists(study)) readBin(study, "raw", file.size(study))
  entries <- list.files(dir, full.names = TRUE)
  withCallingHandlers(
    command(do.call(rd_study, c(list(tracks, layers), keys, list(dir = dir)), quote = TRUE)),
    rovedist_error = function(error) {
      if (!is.null(earlier)) {
        unlink(setdiff(list.files(dir, full.names = TRUE), entries), recursive = TRUE)
        writeBin(earlier, study)
      }
    }
  )
}
