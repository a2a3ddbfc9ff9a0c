out <- file.path(tempfile(), "my run")
fit <- function(layer = slope, ...) {
  rd_fit(
    points, list(slope = layer),
    memories = character(), edge = "barrier", optimiser = c(particles = 4, generations = 2),
    workers = 1, out = out, ...
  )
}

test_that("an interrupt stops the program and its workers", {
  skip_on_os("windows")
  processes <- NULL
  interrupt_once <- function(progress) {
    if (is.null(processes) && grepl("swarm", conditionMessage(progress))) {
      processes <<- ps::ps_children(ps::ps_handle(), recursive = TRUE)
      tools::pskill(Sys.getpid(), tools::SIGINT)
    }
  }
  ended <- tryCatch(quietly(withCallingHandlers(fit(), message = interrupt_once)), interrupt = class)
  expect_true("interrupt" %in% ended)
  running <- Filter(ps::ps_is_running, processes)
  expect_gte(length(processes) - length(running), 2)
  expect_true(all(vapply(running, ps::ps_name, "") == "supervisor"))
  expect_equal(rd_status(out)$state, "stopped")
})

run <- quietly(fit(interval = "6h"))

test_that("the same call goes on, and finds the preference", {
  estimates <- tidy(run)
  expect_equal(names(estimates)[1:4], c("term", "estimate", "conf.low", "conf.high"))
  expect_equal(estimates$term, c("step_rate", "step_shape", "habitat.slope"))
  expect_equal(coef(run)[["habitat.slope"]], 1, tolerance = 0.3)
  expect_true(all(estimates$conf.low < estimates$estimate & estimates$estimate < estimates$conf.high))
  expect_equal(tidy(run, derived = TRUE)$unit, "m")
  expect_equal(glance(run)[c("AIC", "nobs", "memory_supported")], data.frame(AIC = AIC(run), nobs = 447, memory_supported = NA))
  expect_output(print(run), "Converged")
  expect_output(print(summary(run)), "habitat.slope")
  expect_equal(rd_open(out), run)
  expect_equal(rd_loglik(run, params = run)$loglik, run$loglik, tolerance = 1e-5)
})

test_that("the tracks come back as sf, and maps as SpatRasters", {
  fixes <- rd_tracks(run)
  fixes <- fixes[order(match(fixes$animal, ANIMALS)), ]
  expect_equal(fixes$animal, tracks$animal)
  expect_equal(as.numeric(fixes$time), as.numeric(tracks$time))
  expect_equal(sf::st_crs(fixes)$epsg, 32633)
  expect_lt(max(abs(sf::st_coordinates(fixes) - sf::st_coordinates(points))), 0.01)
  values <- lapply(list(rd_map(run, "habitat-preference"), slope), terra::extract, as.matrix(tracks[3:4]))
  expect_gt(stats::cor(log(values[[1]][[1]]), values[[2]][[1]]), 0.9999)
  expect_identical(rd_table(run, "estimates")$at_bound, rep(FALSE, 4))
  expect_error(rd_table(run, "posterior"), "There is no table \"posterior\"")
})

test_that("other data are refused, and leave the run's own in place", {
  before <- tools::md5sum(list.files(dirname(run$study), recursive = TRUE, full.names = TRUE))
  expect_error(quietly(fit(slope^2, interval = "6h")), "another --out", class = "rovedist_input_error")
  expect_equal(tools::md5sum(list.files(dirname(run$study), recursive = TRUE, full.names = TRUE)), before)
})

test_that("a forecast takes sf objects, and gives tables, maps and figures", {
  sites <- sf::st_as_sf(
    data.frame(site = c("01", "a/b"), x = c(502500, 503500), y = 5003000),
    coords = c("x", "y"), crs = CRS
  )
  park <- sf::st_buffer(sf::st_geometry(sites)[1], 200)
  plan <- suppressWarnings(quietly(rd_forecast(
    run, sf::st_transform(sites, 4326),
    days = 5, out = tempfile(), runs = 4, boundary = park, layer = list(slope = -slope), workers = 1
  )))
  expect_equal(tidy(plan)[c("site", "starts_inside")], data.frame(site = sites$site, starts_inside = 1:0))
  expect_equal(terra::global(rd_map(plan, "a/b"), "sum", na.rm = TRUE)$sum, 1, tolerance = 1e-4)
  expect_equal(nrow(rd_ranges(plan)), 4)
  expect_output(print(rd_open(plan$folder)), "a/b")

  grDevices::pdf(figures <- tempfile())
  plot(plan)
  plot(run)
  grDevices::dev.off()
  expect_gt(file.size(figures), 50000)
})

test_that("a forecast of an area gives maps with a cell for each point", {
  park <- sf::st_as_sfc(sf::st_bbox(c(xmin = 502000, ymin = 5002500, xmax = 503500, ymax = 5003500), crs = CRS))
  plan <- suppressWarnings(quietly(
    rd_forecast(run, area = park, spacing = 500, days = 5, out = tempfile(), runs = 4, workers = 1)
  ))
  points <- tidy(plan)
  expect_equal(nrow(points), 6)
  scores <- terra::extract(rd_map(plan, "habitat_score"), as.matrix(points[c("x", "y")]))
  expect_equal(scores$habitat_score, points$habitat_score, tolerance = 1e-3)
  expect_equal(terra::global(rd_map(plan, "use"), "sum", na.rm = TRUE)$sum, 1, tolerance = 1e-4)
})

test_that("a cluster can be given as a list", {
  cluster <- list(system = "slurm", jobs = 2, cores = 4, memory = "4 GB", walltime = "00:30:00")
  expect_output(rd_compare(run, cluster = cluster, dry_run = TRUE), "#SBATCH --cpus-per-task=4")
})
