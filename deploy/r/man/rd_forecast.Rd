\name{rd_forecast}
\alias{rd_forecast}
\alias{rd_simulate}
\alias{rd_validate}
\alias{rd_sample}
\alias{rd_report}
\alias{rd_status}
\title{Forecast with a fit, and check it}
\description{
\code{rd_forecast} simulates releases, or goes on from tracked animals. \code{rd_simulate} compares
simulated with observed patterns, \code{rd_validate} predicts each animal from the others, and
\code{rd_sample} draws from the posterior. \code{rd_report} writes the report again, and
\code{rd_status} tells how far a run has come.
}
\usage{
rd_forecast(run, sites = NULL, days, out, ...)
rd_simulate(run, ...)
rd_validate(run, ...)
rd_sample(run, ...)
rd_report(run, browse = interactive())
rd_status(run)
}
\arguments{
\item{run}{What \code{\link{rd_fit}} returned, or its folder.}
\item{sites}{A data frame with \code{site}, \code{x} and \code{y}, points of sf, or a file.
  In its place give \code{area} and \code{spacing}, or \code{animal}.}
\item{days}{How far ahead.}
\item{out}{The forecast's folder.}
\item{...}{Any option of the command, with \code{_} for \code{-}. \code{TRUE} sets a flag, a vector
  repeats the option, and names give \code{NAME=VALUE}. A data frame, an sf object or a raster stands
  for its file. For example \code{runs = 50}, \code{boundary = park}, \code{group = c(sex = "f")},
  \code{layer = list(forest = felled)} or \code{cluster = "slurm.toml"}.}
\item{browse}{Whether to open the report.}
}
\value{
\code{rd_forecast} returns a forecast, for \code{\link[=tidy.rovedist_forecast]{tidy}},
\code{\link{rd_map}} and \code{\link{rd_ranges}}. \code{rd_validate} returns a list of data frames,
\code{rd_sample} a data frame of draws, and \code{rd_report} the page's path. The others return the
command's JSON as a list.
}
\examples{
\dontrun{
plan <- rd_forecast(run, sites, days = 365, out = "plan", boundary = park)
terra::plot(rd_map(plan, "North"))
}
}
