# Finding, installing and running the program.

JSON_VERSION <- 1

# After an interrupt, the program has this long to save its state and to cancel its jobs.
STOP_SECONDS <- 120

refuse <- function(..., class = "rovedist_input_error") {
  stop(errorCondition(paste0(...), class = c(class, "rovedist_error")))
}

engine_folder <- function() file.path(tools::R_user_dir("rovedist", "data"), "engine")

in_environment <- function(program) {
  windows <- .Platform$OS.type == "windows"
  file.path(engine_folder(), if (windows) "Scripts" else "bin", paste0(program, if (windows) ".exe"))
}

rd_engine <- function() {
  named <- Sys.getenv("ROVEDIST")
  found <- Sys.which(if (nzchar(named)) path.expand(named) else c(in_environment("rovedist"), "rovedist"))
  if (any(nzchar(found))) {
    return(unname(found[nzchar(found)][1]))
  }
  if (nzchar(named)) refuse("ROVEDIST is \"", named, "\", which is not a program. Correct or unset it.")
  refuse("The program rovedist is not installed. Run rd_install() with its git URL or its folder.")
}

rd_install <- function(source, ref = NULL, python = "python3") {
  if (dir.exists(source)) {
    if (!is.null(ref)) refuse("ref needs a git URL, such as file://", absolute(source))
    source <- absolute(source)
  } else {
    url <- sub("^([^@/]+@[^:/]+):", "ssh://\\1/", sub("^git\\+", "", source))
    if (!grepl("://", url, fixed = TRUE)) refuse(source, " is neither a folder nor a git URL.")
    source <- paste(c(paste0("git+", url), ref), collapse = "@")
  }
  is_recent <- c("-c", "import sys; sys.exit(sys.version_info < (3, 11))")
  if (!nzchar(Sys.which(python)) || processx::run(python, is_recent, FALSE, env = program_environment())$status) {
    refuse("rovedist needs Python 3.11 or later, and \"", python, "\" is not that. Name one with python =.")
  }
  message("Installing rovedist in ", engine_folder(), ". This takes a few minutes.")
  run_program(python, c("-m", "venv", engine_folder()))
  pip <- c("-m", "pip", "--quiet", "--disable-pip-version-check", "install", "--prefer-binary")
  # pip keeps an installed copy of the same version, even if it is from another commit.
  run_program(in_environment("python"), c(pip, "--force-reinstall", "--no-deps", source))
  run_program(in_environment("python"), c(pip, source))
  if (nzchar(Sys.getenv("ROVEDIST"))) warning("ROVEDIST is set, so that program is run instead.", call. = FALSE)
  invisible(in_environment("rovedist"))
}

# The environment as it was before R started. R puts the system's libraries first on their search
# path, where a Python that is not the system's would load another version of itself.
program_environment <- function() {
  variables <- c(Sys.getenv())
  variables["PYTHONUTF8"] <- "1"
  if (.Platform$OS.type == "unix" && nzchar(path <- Sys.getenv("LD_LIBRARY_PATH"))) {
    variables["LD_LIBRARY_PATH"] <- ""
    asked <- c("CMD", "printenv", "LD_LIBRARY_PATH")
    own <- trimws(processx::run(file.path(R.home("bin"), "R"), asked, env = variables)$stdout)
    while (nzchar(own) && startsWith(paste0(path, ":"), paste0(own, ":"))) {
      path <- substring(path, nchar(own) + 2)
    }
    variables["LD_LIBRARY_PATH"] <- path
  }
  variables
}

# Runs a program and returns its standard output. Its standard error becomes R's conditions.
run_program <- function(program, arguments) {
  output <- tempfile()
  on.exit(unlink(output))
  process <- processx::process$new(
    program, arguments,
    stdout = output, stderr = "|", env = program_environment(), encoding = "UTF-8",
    supervise = TRUE
  )
  on.exit(stop_program(process), add = TRUE, after = FALSE)
  last <- failure <- character()
  while (process$is_incomplete_error()) {
    process$poll_io(200)
    lines <- process$read_error_lines()
    if (!length(lines) && !process$is_alive() && process$poll_io(200)[["error"]] != "ready") break
    for (line in lines) {
      last <- c(utils::tail(last, 4), line)
      if (length(failure) || grepl("^(Error|Usage): ", line)) {
        failure <- c(failure, line)
      } else if (startsWith(line, "Warning: ")) {
        warning(sub("^Warning: ", "", line), call. = FALSE)
      } else {
        message(line)
      }
    }
  }
  process$wait()
  status <- process$get_exit_status()
  if (status != 0) {
    if (!length(failure)) failure <- c(paste0(basename(program), " ended with status ", status, "."), last)
    text <- sub("^(Usage: .*?\n)?Error: ", "", paste(failure, collapse = "\n"))
    refuse(text, class = if (status == 2) "rovedist_input_error")
  }
  readLines(output, encoding = "UTF-8")
}

stop_program <- function(process) {
  if (process$is_alive()) {
    on.exit(process$kill_tree())
    process$interrupt()
    message("Stopping rovedist. The same call goes on from what was saved.")
    deadline <- Sys.time() + STOP_SECONDS
    while (process$is_alive() && Sys.time() < deadline) {
      process$wait(200)
      process$read_error()
    }
  }
}

parse_output <- function(lines, origin) {
  found <- jsonlite::parse_json(paste(lines, collapse = "\n"), simplifyVector = TRUE)
  version <- if (is.null(found$json_version)) 0 else found$json_version
  if (version != JSON_VERSION) {
    refuse(
      origin, " has JSON of version ", version, ", and this R package reads version ", JSON_VERSION,
      ". Install the package and the program from one source, and repeat the command.",
      class = NULL
    )
  }
  found$json_version <- NULL
  found
}

# Runs a command of the program, and returns what it prints. That is a job script for a dry run.
call_engine <- function(command, arguments, options = list(), inputs = tempdir()) {
  check_named(options, "option")
  words <- unlist(Map(option_words, names(options), options, list(inputs)), use.names = FALSE)
  printed <- run_program(rd_engine(), c(command, arguments, words, "--json"))
  if (isTRUE(options[["dry_run"]])) {
    writeLines(printed)
    return(invisible(NULL))
  }
  parse_output(printed, rd_engine())
}

# An argument as options: release_date = c(a, b) is --release-date=a --release-date=b.
option_words <- function(name, value, inputs) {
  option <- paste0("--", chartr("_", "-", name))
  if (!length(value) || isFALSE(value)) {
    return(NULL)
  }
  if (isTRUE(value)) {
    return(option)
  }
  if (name == "cluster" && is.list(value)) {
    value <- write_input(inputs, "cluster.toml", function(path) write_toml(value, path))$path
  }
  if (is_data(value)) value <- list(value)
  texts <- vapply(as.list(value), function(one) {
    if (is_data(one)) data_file(one, inputs, name)$path else as_text(one, name)
  }, "")
  # Only these take NAME=VALUE. Any other vector may have names by accident.
  keyed <- name %in% c("layer", "layer_key", "column", "group", "covariate") && !is.null(names(value))
  paste0(option, "=", if (keyed) paste0(names(value), "="), texts)
}

check_named <- function(values, what) {
  if (length(values) && (is.null(names(values)) || !all(nzchar(names(values))))) {
    refuse("Each ", what, " needs a name, as in name = value.")
  }
  if (twice <- anyDuplicated(names(values))) refuse(names(values)[twice], " is given twice.")
}

absolute <- function(path) {
  if (!is.character(path) || anyNA(path) || !all(nzchar(path))) {
    refuse("A file or folder must be given by its name, and not as ", class(path)[1], " or empty text.")
  }
  path <- path.expand(path)
  ifelse(grepl("^([/\\\\]|[A-Za-z]:)", path), path, file.path(getwd(), path))
}
