\name{rd_init}
\alias{rd_init}
\alias{rd_example}
\title{Write a study file to edit}
\description{
\code{rd_init} looks at collar files and layers, and writes a commented study file for them.
\code{rd_example} writes a synthetic study with seasons, roads and sexes.
}
\usage{
rd_init(files, layers = list(), ..., out = "study.toml")
rd_example(dir = tempfile("example-"))
}
\arguments{
\item{files}{The names of the track files.}
\item{layers}{A named list of the layers' files.}
\item{...}{Options of \command{rovedist init}, such as \code{crs} and \code{column = c(x = "E", y = "N")}.}
\item{out}{The study file, which must not exist.}
\item{dir}{A new or empty folder.}
}
\value{The path of the study file, which \code{\link{rd_fit}} takes.}
