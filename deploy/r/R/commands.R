# A function for each command of the program.

# The folder, within a run or a forecast, for the files that are written from R's objects.
INPUTS <- "r-inputs"

# The options of the commands that take a study. All other arguments are the study's keys.
OPTIONS <- c(
  "seed", "workers", "cluster", "dry_run", "scheduler", "tls_ca_file", "tls_cert", "tls_key",
  "model", "map", "fixes", "steps", "repeat"
)

# Runs a command on a study, into the run `out` if there is one. Adds the `study` to its JSON.
study_command <- function(command, tracks, layers, arguments, out = NULL, more = NULL) {
  check_named(arguments, "further argument")
  is_option <- names(arguments) %in% OPTIONS
  dir <- if (is.null(out)) tempfile("study-") else file.path(out, INPUTS)
  with_study(tracks, layers, arguments[!is_option], dir, function(study) {
    found <- call_engine(command, c(study, more), c(arguments[is_option], out = out), dir)
    if (!is.null(found) && !is.null(out)) found$study <- study
    found
  })
}

folder_of <- function(x) {
  if (inherits(x, c("rovedist_run", "rovedist_forecast"))) x$folder else absolute(x)
}

out_of <- function(tracks, out) {
  if (!is.null(out)) {
    return(folder_of(out))
  }
  if (!inherits(tracks, "rovedist_run")) refuse("Give out, the folder for the run, as in out = \"run\".")
  tracks$folder
}

run_command <- function(command, run, options) {
  call_engine(command, folder_of(run), options, file.path(folder_of(run), INPUTS))
}

say <- function(sentences) for (line in sentences) message(line)

rd_example <- function(dir = tempfile("example-")) call_engine("example", absolute(dir))$study

rd_init <- function(files, layers = list(), ..., out = "study.toml") {
  call_engine("init", absolute(files), list(layer = layers, ..., out = absolute(out)))$study
}

rd_check <- function(tracks, layers = list(), ...) {
  structure(study_command("check", tracks, layers, list(...)), class = "rovedist_check")
}

rd_fit <- function(tracks, layers = list(), ..., out = NULL, example = FALSE) {
  out <- out_of(if (!example) tracks, out)
  found <- if (example) {
    call_engine("fit", NULL, list(example = TRUE, out = out, ...))
  } else {
    study_command("fit", tracks, layers, list(...), out)
  }
  if (is.null(found)) invisible(NULL) else new_run(out, found, found$study)
}

rd_compare <- function(tracks, layers = list(), ..., out = NULL) {
  found <- study_command("compare", tracks, layers, list(...), out_of(tracks, out))
  say(found$notes)
  found$models
}

rd_scale <- function(tracks, layers = list(), ..., out = NULL) {
  out <- out_of(tracks, out)
  found <- study_command("scale", tracks, layers, list(...), out)
  say(paste0("Not refitted, ", names(found$failed), ": ", found$failed, recycle0 = TRUE))
  if (!is.null(found)) rd_table(out, "scale")
}

rd_memory_test <- function(tracks, layers = list(), ...) {
  study_command("memory-test", tracks, layers, list(...))
}

rd_loglik <- function(tracks, layers = list(), ..., params) {
  if (inherits(params, "rovedist_run")) {
    params <- file.path(params$folder, "params.toml")
  } else if (!is.character(params)) {
    write_toml(params, file <- tempfile(fileext = ".toml"))
    params <- file
  }
  study_command("loglik", tracks, layers, list(...), more = absolute(params))
}

rd_status <- function(run) run_command("status", run, list())

rd_report <- function(run, browse = interactive()) {
  page <- run_command("report", run, list())$report
  if (browse) utils::browseURL(page)
  invisible(page)
}

rd_simulate <- function(run, ...) {
  found <- run_command("simulate", run, list(...))
  say(found$misfits)
  found
}

rd_validate <- function(run, ...) {
  if (is.null(run_command("validate", run, list(...)))) {
    return(invisible(NULL))
  }
  tables <- c("held-out", "by-animal", "between-animals", "hindcast", "release-skill", "later-fixes")
  tables <- intersect(tables, rd_table(run))
  stats::setNames(lapply(tables, rd_table, x = run), chartr("-", "_", tables))
}

rd_sample <- function(run, ...) {
  found <- run_command("sample", run, list(...))
  say(found$notes)
  if (!is.null(found)) rd_table(run, "posterior")
}

rd_forecast <- function(run, sites = NULL, days, out, ...) {
  out <- absolute(out)
  options <- list(sites = sites, days = days, out = out, ...)
  found <- call_engine("forecast", folder_of(run), options, file.path(out, INPUTS))
  if (is.null(found)) invisible(NULL) else new_forecast(out, found)
}
