# A small synthetic study: three animals that prefer high values of one layer.
set.seed(1)
CRS <- "EPSG:32633"
FIXES <- 150
ANIMALS <- c("007", "=Zo\u00eb", "B \"2\"")

wave <- function(x, y) sin(x / 130) + cos(y / 170)

slope <- terra::rast(
  xmin = 500000, xmax = 506000, ymin = 5000000, ymax = 5006000, resolution = 50, crs = CRS
)
centres <- terra::xyFromCell(slope, seq_len(terra::ncell(slope)))
terra::values(slope) <- wave(centres[, 1], centres[, 2])

tracks <- do.call(rbind, lapply(ANIMALS, function(animal) {
  places <- matrix(c(503000, 5003000), FIXES, 2, byrow = TRUE)
  for (fix in 2:FIXES) {
    x <- places[fix - 1, 1] + rnorm(30, sd = 70)
    y <- places[fix - 1, 2] + rnorm(30, sd = 70)
    chosen <- sample(30, 1, prob = exp(wave(x, y)))
    places[fix, ] <- c(x[chosen], y[chosen])
  }
  time <- as.POSIXct("2024-03-01 01:00", tz = "Europe/Rome") + 6 * 3600 * seq_len(FIXES)
  data.frame(animal, time, x = places[, 1], y = places[, 2])
}))
points <- sf::st_as_sf(tracks, coords = c("x", "y"), crs = CRS)

quietly <- suppressMessages
