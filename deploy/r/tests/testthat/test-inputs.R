test_that("tracks of amt and move2 give the fixes of the same data frame", {
  fixes_of <- function(tracks, ...) {
    quietly(rd_check(tracks, list(slope = slope), interval = "6h", fixes = file <- tempfile(), ...))
    readLines(file)
  }
  amt <- structure(
    stats::setNames(tracks, c("id", "t_", "x_", "y_")),
    class = c("track_xyt", "track_xy", "tbl_df", "tbl", "data.frame"), crs_ = sf::st_crs(CRS)
  )
  move2 <- sf::st_transform(points, 4326)
  names(move2)[1:2] <- c("who", "when")
  move2 <- structure(
    move2,
    class = c("move2", class(move2)), track_id_column = "who", time_column = "when",
    track_data = data.frame(who = ANIMALS, sex = c("f", "m", "f"))
  )
  expected <- utils::read.csv(text = fixes_of(tracks, crs = sf::st_crs(CRS)))
  expect_equal(nrow(expected), nrow(tracks))
  expect_equal(utils::read.csv(text = fixes_of(amt)), expected)
  expect_equal(utils::read.csv(text = fixes_of(move2, by = list(sex = "step_rate"))), expected)
})

test_that("dated rasters, categories and shapes become layers, and stay as they were", {
  green <- c(slope^2, slope^3, slope^4)
  terra::time(green) <- as.Date(c("2024-03-01", "2024-03-20", "2024-04-08"))
  land <- terra::rast(slope, vals = 1 + (centres[, 1] %/% 100) %% 3)
  levels(land) <- data.frame(code = 1:4, cover = c("wood", "field (wet)", "scrub", "ice"))
  road <- sf::st_sf(
    fid = "a", geometry = sf::st_sfc(sf::st_linestring(rbind(c(5e5, 5e6), c(506e3, 5006e3))), crs = CRS)
  )
  layers <- list(
    green = green, land = list(land, reference = "wood"), road = list(road, kind = "distance")
  )
  keys <- list(interval = as.difftime(6, units = "hours"), end = as.Date("2024-03-31"))
  study <- do.call(rd_study, c(list(points, layers, periods = list(p = c(from = "03-01", to = "03-09"))), keys))
  checked <- rd_check(study)
  expect_equal(checked$dropped$outside_period, sum(as.Date(tracks$time, tz = "UTC") > keys$end))
  expect_output(print(checked), "Habitat +green, land_field _wet_, land_scrub, road")
  expect_output(print(checked), "2024-03-01 (green.tif) to 2024-04-08", fixed = TRUE)
  expect_true(terra::is.factor(land))
  expect_equal(names(green), rep("lyr.1", 3))

  Sys.sleep(1)
  again <- do.call(rd_study, c(list(points, layers, periods = list(p = c(from = "03-01", to = "03-09"))), keys))
  expect_equal(readLines(again), readLines(study))
  files <- list.files(dirname(study), recursive = TRUE, full.names = TRUE)
  expect_setequal(format(file.mode(files)), "600")
})

test_that("the program's messages become errors", {
  expect_error(
    rd_check(points, interval = "6h", memorys = "reference"),
    "^[^\n]*model.memorys is not a known key; did you mean memories",
    class = "rovedist_input_error"
  )
  expect_error(rd_simulate(tempdir(), runz = 1), "^No such option", class = "rovedist_input_error")
  text <- "a \"b\" \\ </c> \u00eb\n"
  expect_error(rd_check(points, interval = text), "'a \"b\" \\\\ </c> ", fixed = TRUE)
})

test_that("what cannot be written is refused by name", {
  expect_error(rd_study(points, list(slope), interval = "6h"), "Each layer needs a name")
  expect_error(rd_study(points, list(a = matrix(1)), interval = "6h"), "Layer a must be a SpatRaster")
  expect_error(rd_study(points, interval = "6h", habitat = ~slope), "habitat cannot be of class formula")
  expect_error(rd_study(points, interval = "6h", max_step = NA), "max_step must not be NA")
  expect_error(rd_study(structure(tracks, class = c("steps_xy", "data.frame"))), "amt's steps")
  expect_error(rd_fit("study.toml", cell = 10, out = "run"), "cell cannot be given")
  expect_error(rd_fit(points), "Give out")
})

test_that("a missing program and JSON of another version are refused", {
  before <- Sys.getenv("ROVEDIST")
  on.exit(Sys.setenv(ROVEDIST = before))
  Sys.setenv(ROVEDIST = tempfile())
  expect_error(rd_status("run"), "is not a program")
  expect_error(rd_install(tempfile()), "neither a folder nor a git URL")
  dir.create(run <- tempfile())
  writeLines('{"json_version": 2}', file.path(run, "result.json"))
  expect_error(rd_open(run), "JSON of version 2")
})
