# An integrated step-selection analysis as R users run it, from the files to estimates.
#
#     Rscript peers.R JOB.json
#
# The job has the `peer`, the `tracks`, the `layers`, the `terms` in R's notation and, for mgcv,
# the `smooth` layer and the values `at` which its curve is wanted. Prints each estimate with its
# standard error, as JSON.

job <- jsonlite::fromJSON(commandArgs(trailingOnly = TRUE))
controls <- 20
set.seed(1)

fixes <- read.csv(job$tracks)
from <- head(fixes, -1)
to <- tail(fixes, -1)
lengths <- pmax(sqrt((to$x - from$x)^2 + (to$y - from$y)^2), 1)
kept <- which(from$animal == to$animal & !is.na(lengths))

# Control steps have gamma lengths, and any direction, since the model has no turning.
step <- rep(kept, each = controls + 1)
used <- rep(c(TRUE, logical(controls)), length(kept))
rate <- mean(lengths[kept]) / var(lengths[kept])
drawn <- pmax(rgamma(length(step), mean(lengths[kept]) * rate, rate), 1)
angle <- runif(length(step), 0, 2 * pi)
ends <- cbind(
  ifelse(used, to$x[step], from$x[step] + drawn * cos(angle)),
  ifelse(used, to$y[step], from$y[step] + drawn * sin(angle))
)
layers <- terra::rast(unlist(job$layers))
names(layers) <- names(job$layers)
steps <- data.frame(
  used = as.numeric(used), step, animal = from$animal[step],
  km = ifelse(used, lengths[step], drawn) / 1000, terra::extract(layers, ends)
)
steps <- na.omit(steps)
steps <- steps[steps$step %in% steps$step[steps$used == 1], ]
fixed <- c(job$terms, "km", "log(km)")

if (job$peer == "glmmTMB") {
  # Muff et al. (2020): a Poisson model, with an intercept of large fixed variance for each step.
  slopes <- seq_along(job$terms)
  random <- c("(1 | step)", sprintf("(0 + %s | animal)", job$terms))
  fit <- glmmTMB::glmmTMB(
    reformulate(c(fixed, random), "used", intercept = FALSE), steps, poisson,
    map = list(theta = factor(c(NA, slopes))), start = list(theta = c(log(1e3), 0 * slopes))
  )
  found <- coef(summary(fit))$cond[job$terms, 1:2]
} else {
  # Klappstein et al. (2024): a Cox model with a stratum for each step.
  steps$time <- 1
  smooth <- sprintf("s(%s, k = 5)", job$smooth)
  fit <- mgcv::gam(
    reformulate(c(fixed, smooth), quote(cbind(time, step))), mgcv::cox.ph, steps, weights = used
  )
  grid <- steps[rep(1, length(job$at) + 1), ]
  grid[[job$smooth]] <- c(0, job$at)
  design <- predict(fit, grid, type = "lpmatrix")
  design <- sweep(design[-1, , drop = FALSE], 2, design[1, ])
  found <- rbind(
    cbind(coef(fit), sqrt(diag(vcov(fit))))[job$terms, , drop = FALSE],
    cbind(design %*% coef(fit), sqrt(rowSums(design %*% vcov(fit) * design)))
  )
}
cat(jsonlite::toJSON(unname(found), digits = NA))
