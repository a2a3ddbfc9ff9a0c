# R's values as the text of a TOML file or of an option.

# Single values, as the program reads them. `name` is for the message about one that it cannot.
as_text <- function(value, name) {
  if (inherits(value, "crs")) {
    value <- if (is.na(value$epsg)) value$wkt else paste0("EPSG:", value$epsg)
  }
  if (is.atomic(value) && anyNA(value)) refuse(name, " must not be NA.")
  if (inherits(value, "POSIXt")) {
    format(as.POSIXct(value), "%Y-%m-%dT%H:%M:%SZ", tz = "UTC")
  } else if (inherits(value, "difftime")) {
    sprintf("%.15gs", as.numeric(value, units = "secs"))
  } else if (inherits(value, c("Period", "Duration"))) {
    sprintf("%.15gs", as.numeric(value))
  } else if (is.character(value) || inherits(value, c("Date", "factor"))) {
    enc2utf8(as.character(value))
  } else if (is.logical(value)) {
    tolower(value)
  } else if (is.numeric(value) && !is.object(value)) {
    tolower(sprintf("%.15g", value))
  } else {
    refuse(name, " cannot be of class ", class(value)[1], ". Give text, or a plain number.")
  }
}

toml_string <- function(text) {
  vapply(enc2utf8(text), function(one) {
    codes <- utf8ToInt(one)
    escaped <- codes < 32 | codes %in% c(34, 92, 127)
    characters <- ifelse(escaped, sprintf("\\u%04x", codes), intToUtf8(codes, multiple = TRUE))
    paste0("\"", paste(characters, collapse = ""), "\"")
  }, "", USE.NAMES = FALSE)
}

toml_key <- function(name) ifelse(grepl("^[A-Za-z0-9_-]+$", name, perl = TRUE), name, toml_string(name))

# The keys whose named vectors are tables. Any other vector may have names by accident.
TABLE_KEYS <- c("columns", "nodata", "groups", "by", "fixed", "grid", "optimiser", "periods")

toml_entries <- function(table, parent = "") {
  table <- Filter(Negate(is.null), as.list(table))
  check_named(table, paste("element of", parent))
  values <- unlist(Map(toml_value, table, names(table), parent))
  paste(toml_key(names(table)), "=", values, recycle0 = TRUE)
}

toml_value <- function(value, name, parent) {
  is_list <- is.list(value) && !is.object(value)
  if (!is.null(names(value)) && (is_list || name %in% TABLE_KEYS || parent == "periods")) {
    return(paste("{", paste(toml_entries(value, name), collapse = ", "), "}"))
  }
  texts <- if (is_list) unlist(lapply(value, toml_value, name, parent)) else as_text(value, name)
  if (is.object(value) || is.character(value)) texts <- toml_string(texts)
  if (length(texts) == 1 && !is_list) texts else paste0("[", paste(texts, collapse = ", "), "]")
}

# Writes plain `keys`, and then the `tables` that are not empty.
write_toml <- function(keys, path, tables = list()) {
  tables <- Filter(length, tables)
  sections <- Map(function(name, table) c(paste0("[", name, "]"), toml_entries(table, name), ""), names(tables), tables)
  writeLines(c(toml_entries(keys), unlist(sections)), path, useBytes = TRUE)
}
