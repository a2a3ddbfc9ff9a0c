\name{rd_fit}
\alias{rd_fit}
\alias{rd_check}
\alias{rd_compare}
\alias{rd_scale}
\alias{rd_memory_test}
\alias{rd_loglik}
\alias{rd_study}
\alias{rovedist}
\title{Fit memory and habitat preference to tracks}
\description{
\code{rd_check} shows what would be fitted, and \code{rd_fit} fits it. \code{rd_compare} refits
without each part of the model, and \code{rd_scale} on other cells and at double the interval.
\code{rd_memory_test} tests for memory without a fit. \code{rd_loglik} gives the log-likelihood at
given parameters. \code{rd_study} only writes the study, for the shell or a cluster.

An interrupt stops the workers, and the same call goes on from what was saved. Progress comes as
messages. Bad input raises an error of class \code{rovedist_input_error}, and any failure of the
program one of class \code{rovedist_error}.
}
\usage{
rd_check(tracks, layers = list(), ...)
rd_fit(tracks, layers = list(), ..., out = NULL, example = FALSE)
rd_compare(tracks, layers = list(), ..., out = NULL)
rd_scale(tracks, layers = list(), ..., out = NULL)
rd_memory_test(tracks, layers = list(), ...)
rd_loglik(tracks, layers = list(), ..., params)
rd_study(tracks, layers = list(), ..., dir = tempfile("study-"))
}
\arguments{
\item{tracks}{A data frame, points of sf or terra, a track of amt or move2, or the names of track
  files. Except in \code{rd_study}, it may instead be a study file, or a run for its study.}
\item{layers}{A named list, or a \code{SpatRaster} whose layers have names. Each element is a
  \code{SpatRaster}, an sf object or a file. It may be the first in a list of the layer's keys, as
  in \code{list(roads, kind = "distance", log = TRUE)}. A raster with \code{terra::time} is a dated
  layer, and one with categories gives a term for each.}
\item{...}{Keys of the study file's \code{[tracks]} and \code{[model]}, such as \code{crs},
  \code{interval}, \code{habitat}, \code{memories} and \code{by}; \code{cell}; and the tables
  \code{periods}, \code{grid} and \code{optimiser}. A table is a named list, an empty list is
  \code{character()}, and \code{NULL} leaves a key unset. \code{animals} and \code{deployments}
  may be data frames. Without \code{interval}, it is taken from the tracks.

  Also the command's options, such as \code{seed}, \code{workers} and \code{model}. \code{cluster}
  is a cluster file for SLURM or PBS, or a list of its keys.}
\item{out}{The run's folder. It may be left out if \code{tracks} is a run.}
\item{example}{Whether to fit a synthetic release, in place of \code{tracks}.}
\item{params}{A run, a parameter file, or a list of its keys.}
\item{dir}{The folder for \file{study.toml} and its data.}
}
\value{
\code{rd_fit} returns a run, which has the elements of \file{result.json} and these
\link[=tidy.rovedist_run]{methods}. \code{rd_compare} and \code{rd_scale} return data frames, and
\code{rd_study} the study file's path. The others return the command's JSON as a list; that of
\code{rd_check} can be printed and plotted.
}
\seealso{\code{\link{rd_forecast}}, \code{\link{rd_table}}. The keys are described in rovedist's
\file{docs/study-file.md}.}
\examples{
\dontrun{
run <- rd_fit(tracks, layers = list(slope = slope), habitat = c("slope", "slope^2"), out = "run")
tidy(run)
rd_compare(run)
}
}
