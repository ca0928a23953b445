#!/bin/sh
# R: a linear model, a CSV round trip, forked workers and a plot.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

cat >analysis.R <<'END'
write.csv(mtcars, "cars.csv")
cars <- read.csv("cars.csv")
print(round(coef(lm(mpg ~ wt + hp, cars)), 4))
print(unlist(parallel::mclapply(1:4, function(n) sum(seq_len(n * 1000)), mc.cores = 2)))
png("plot.png")
plot(cars$wt, cars$mpg)
invisible(dev.off())
END
Rscript analysis.R
artifact plot.png
