library(testthat)
library(rovedist)

test_check("rovedist")
