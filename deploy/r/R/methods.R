# The methods of runs, forecasts and checks.

print_sentences <- function(sentences) writeLines(strwrap(unlist(sentences), exdent = 2))

print.rovedist_run <- function(x, ...) {
  print_sentences(x$summary)
  cat("\nThe report is ", file.path(x$folder, "report.html"), "\n", sep = "")
  invisible(x)
}

tidy.rovedist_run <- function(x, derived = FALSE, conf.level = 0.95, ...) {
  if (conf.level != 0.95) refuse("The intervals are of 95% only. rd_sample() gives draws for any other.")
  all <- rd_table(x, "estimates")
  rows <- all[all$kind == if (derived) "derived" else "parameter", ]
  found <- data.frame(
    term = rows$parameter, estimate = rows$estimate,
    conf.low = as.numeric(rows$lower), conf.high = as.numeric(rows$upper), status = rows$status
  )
  if (derived) cbind(found, unit = as.character(rows$unit)) else found
}

glance.rovedist_run <- function(x, ...) {
  or_na <- function(value) if (is.null(value)) NA else value
  data.frame(
    logLik = x$loglik, AIC = x$aic, df = x$df, nobs = x$n_steps, n_animals = x$n_animals,
    converged = x$converged,
    memory_supported = or_na(x[["memory"]]$supported), memory_p = as.numeric(or_na(x[["memory"]]$p))
  )
}

coef.rovedist_run <- function(object, ...) {
  found <- tidy(object)
  stats::setNames(found$estimate, found$term)
}

logLik.rovedist_run <- function(object, ...) {
  structure(object$loglik, df = object$df, nobs = object$n_steps, class = "logLik")
}

summary.rovedist_run <- function(object, ...) {
  structure(
    list(
      verdict = object$summary, fit = glance(object),
      parameters = tidy(object), derived = tidy(object, derived = TRUE)
    ),
    class = "summary.rovedist_run"
  )
}

print.summary.rovedist_run <- function(x, digits = 3, ...) {
  print_sentences(x$verdict)
  cat("\n")
  print(x$fit, row.names = FALSE)
  for (table in list(x$parameters, x$derived[x$derived$status != "unsupported", ])) {
    numbers <- c("estimate", "conf.low", "conf.high")
    table[numbers] <- lapply(table[numbers], formatC, digits = digits, format = "g")
    cat("\n")
    print(table, row.names = FALSE, right = FALSE, na.print = "")
  }
  invisible(x)
}

tidy.rovedist_forecast <- function(x, ...) rd_table(x, "sites")

print.rovedist_forecast <- function(x, ...) {
  sites <- tidy(x)
  sites <- sites[order(sites$rank), , drop = FALSE]
  shown <- c("site", "habitat_score", "chance_best", "distance_m", "home_range_km2", "stays_inside")
  print(utils::head(sites[intersect(shown, names(sites))], 20), digits = 2, row.names = FALSE)
  cat("\n")
  print_sentences(c(x$warnings, paste("tidy() has all sites and their limits. The maps are in", x$folder)))
  invisible(x)
}

print.rovedist_check <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

# The figures are the program's own, so that R shows what the report shows.
show_picture <- function(file) {
  picture <- suppressWarnings(terra::rast(file)) # which warns that a picture is not a map
  pixels <- grDevices::as.raster(terra::as.array(picture[[1:3]]), max = 255)
  before <- graphics::par(mar = rep(0, 4))
  on.exit(graphics::par(before))
  plot(pixels)
  invisible(file)
}

plot.rovedist_run <- function(x, y = "responses", ...) {
  show_picture(one_of(files_in(file.path(x$folder, "figures"), "png"), y, "figure"))
}

plot.rovedist_forecast <- function(x, y = "sites", ...) {
  show_picture(one_of(files_in(x$folder, "png"), y, "figure"))
}

plot.rovedist_check <- function(x, ...) show_picture(x$map)
