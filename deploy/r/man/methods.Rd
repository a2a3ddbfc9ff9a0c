\name{tidy.rovedist_run}
\alias{tidy.rovedist_run}
\alias{glance.rovedist_run}
\alias{summary.rovedist_run}
\alias{plot.rovedist_run}
\alias{tidy.rovedist_forecast}
\alias{plot.rovedist_forecast}
\alias{tidy}
\alias{glance}
\title{Estimates and figures}
\description{
A run prints its verdict and findings, and its summary adds all the estimates. It also has \code{coef},
\code{logLik} and \code{AIC}. \code{plot} shows a figure of the report, which is in the run's folder
\file{figures} as PNG and PDF.
}
\usage{
\method{tidy}{rovedist_run}(x, derived = FALSE, conf.level = 0.95, ...)
\method{glance}{rovedist_run}(x, ...)
\method{summary}{rovedist_run}(object, ...)
\method{plot}{rovedist_run}(x, y = "responses", ...)
\method{tidy}{rovedist_forecast}(x, ...)
\method{plot}{rovedist_forecast}(x, y = "sites", ...)
}
\arguments{
\item{x, object}{A run or a forecast.}
\item{derived}{Whether to give the quantities in plain units, such as the half-life, in place of
  the parameters.}
\item{conf.level}{Only 0.95.}
\item{y}{The figure's name, such as \code{"estimates"}, \code{"tracks"} or \code{"diagnostics"}.}
\item{...}{Not used.}
}
\value{
For a run, \code{tidy} has \code{term}, \code{estimate}, \code{conf.low}, \code{conf.high} and
\code{status}. The limits count animals, and are \code{NA} where the data give none. For a forecast
it has a row for each site. \code{glance} has one row.
}
