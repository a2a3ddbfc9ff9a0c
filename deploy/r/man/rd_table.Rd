\name{rd_table}
\alias{rd_table}
\alias{rd_tracks}
\alias{rd_map}
\alias{rd_ranges}
\alias{rd_open}
\title{Read a run or a forecast}
\description{These read the files in a folder, and do not need the program.}
\usage{
rd_open(folder)
rd_table(x, name = NULL)
rd_tracks(run, name = "regularised-fixes")
rd_map(x, name = NULL)
rd_ranges(forecast)
}
\arguments{
\item{folder}{That of a finished fit or forecast.}
\item{x, run, forecast}{A run or a forecast, or its folder.}
\item{name}{The file's name without its suffix, such as \code{"comparison"},
  \code{"simulated-memory"} or \code{"habitat-preference"}. For a forecast's map, the site.
  \code{NULL} lists the names.}
}
\value{
\code{rd_open} returns a run or a forecast, \code{rd_table} a data frame, \code{rd_tracks} points of
sf, \code{rd_map} a \code{SpatRaster}, and \code{rd_ranges} the 50\% and 95\% ranges as polygons of sf.
}
