# R's tables, shapes and rasters as files for the program.

is_raster <- function(x) inherits(x, c("SpatRaster", "Raster"))

is_data <- function(x) is.data.frame(x) || is_raster(x) || inherits(x, c("sfc", "SpatVector"))

as_raster <- function(x) if (inherits(x, "SpatRaster")) x else terra::rast(x)

private_folder <- function(folder) {
  before <- Sys.umask("077")
  on.exit(Sys.umask(before))
  dir.create(folder, showWarnings = FALSE, recursive = TRUE)
  if (!dir.exists(folder) || file.access(folder, 2) != 0) refuse("Cannot write to the folder ", folder, ".")
}

# Has `write` make a file, and keeps it in `folder` under a digest of its bytes. So the same data
# get the same path, which lets a run resume, and other data never replace what a run was made from.
write_input <- function(folder, name, write) {
  private_folder(draft <- tempfile("draft-", folder))
  on.exit(unlink(draft, recursive = TRUE))
  write(file.path(draft, name))
  Sys.chmod(file.path(draft, name), "600", use_umask = FALSE)
  digest <- substr(tools::md5sum(file.path(draft, name)), 1, 12)
  relative <- file.path(digest, name)
  if (!file.exists(file.path(folder, relative))) {
    private_folder(file.path(folder, digest))
    file.rename(file.path(draft, name), file.path(folder, relative))
  }
  list(relative = relative, path = file.path(folder, relative))
}

data_file <- function(x, folder, name) {
  name <- gsub("[^A-Za-z0-9]", "_", name, perl = TRUE)
  if (is_raster(x)) {
    write_input(folder, paste0(name, ".tif"), function(path) write_raster(as_raster(x), path))
  } else if (inherits(x, c("sf", "sfc", "SpatVector"))) {
    write_input(folder, paste0(name, ".gpkg"), function(path) write_shapes(sf::st_as_sf(x), path))
  } else {
    table_file(x, folder, name)
  }
}

# The program reads the attributes by which sf, amt and move2 name their columns and systems.
table_file <- function(x, folder, name) {
  if (inherits(x, "SpatVector")) x <- sf::st_as_sf(x)
  if (inherits(x, "steps_xy")) {
    refuse(name, " is a table of amt's steps. Give the track that they were made from.")
  }
  if (!is.data.frame(x)) refuse(name, " must be a data frame, an sf object or a file, not ", class(x)[1], ".")
  columns <- unclass(x)
  if (any(vapply(columns, function(it) is.list(it) && length(it) && is.data.frame(it[[1]]), NA))) {
    refuse(name, " has a table nested in each row. Unnest it first.")
  }
  kept <- attributes(x)[c("sf_column", "crs_", "track_id_column", "time_column")]
  attributes(columns) <- c(
    list(names = names(x), row.names = .set_row_names(nrow(x)), class = "data.frame"),
    Filter(Negate(is.null), kept)
  )
  write_input(folder, paste0(name, ".rds"), function(path) saveRDS(columns, path, version = 2))
}

write_shapes <- function(x, path) {
  # A GeoPackage holds the time at which it was written, and takes a column fid for its own.
  sf::st_write(
    x, path, "shapes",
    quiet = TRUE, layer_options = "FID=rovedist_row",
    config_options = c(OGR_CURRENT_DATE = "2000-01-01T00:00:00.000Z")
  )
}

write_raster <- function(x, path) {
  labels <- if (terra::nlyr(x) > 1 && terra::timeInfo(x)$time) raster_dates(x) else names(x)
  # The product has codes in place of any categories, and leaves the caller's raster as it is.
  x <- x * 1
  names(x) <- labels
  terra::writeRaster(x, path, datatype = "FLT4S", gdal = "COMPRESS=DEFLATE", progress = 0)
}

# The bands' dates as their names, which every version of terra writes into the file.
raster_dates <- function(x) {
  times <- terra::time(x)
  switch(terra::timeInfo(x)$step,
    days = format(times, "%Y-%m-%d"),
    seconds = format(times, "%Y%m%dT%H%M%S", tz = "UTC"),
    yearmonths = sprintf("%d-%02d", round(times * 12) %/% 12, round(times * 12) %% 12 + 1),
    refuse("A raster's time must have dates, not ", terra::timeInfo(x)$step, ". Set terra::time() to Dates.")
  )
}

# The keys that make a raster's categories into habitat terms named by their labels.
category_keys <- function(x) {
  categories <- terra::levels(x)[[1]]
  labels <- trimws(gsub("[^[:alnum:] _.-]+", "_", categories[[2]]), whitespace = "[ .-]")
  labels <- ifelse(is.na(labels) | !nzchar(labels), categories[[1]], labels)
  list(kind = "categorical", groups = split(categories[[1]], factor(labels, unique(labels))))
}
