\name{rd_install}
\alias{rd_install}
\alias{rd_engine}
\title{Install or find the program}
\description{
All computing is done by the program rovedist. \code{rd_install} puts it in a Python environment of
its own, under \code{tools::R_user_dir("rovedist")}. Call it again to upgrade.

\code{rd_engine} finds the program that is run: the one that the environment variable
\env{ROVEDIST} names, or else the installed one, or else \command{rovedist} on the \env{PATH}.
}
\usage{
rd_install(source, ref = NULL, python = "python3")
rd_engine()
}
\arguments{
\item{source}{The git URL of rovedist, or the folder of a clone.}
\item{ref}{With a URL: a branch, tag or commit.}
\item{python}{A Python of version 3.11 or later.}
}
\value{The path of the program.}
\examples{
\dontrun{rd_install("~/rovedist")}
}
