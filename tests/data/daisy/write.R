# Writes random mixed rows, and their distances from cluster::daisy. In this folder: Rscript write.R
set.seed(1)
n <- 24
with_gaps <- function(x) replace(x, sample(n, 4), NA)
grades <- c("poor", "fair", "good", "great")
rows <- data.frame(
  height = with_gaps(round(rnorm(n, 170, 9), 1)),
  visits = rpois(n, 3),
  income = with_gaps(round(exp(rnorm(n, 10)))),
  region = with_gaps(factor(sample(c("north", "east", "south", "west"), n, TRUE))),
  shop = factor(sample(c(11, 12, 40), n, TRUE)),
  sex = with_gaps(factor(sample(c("F", "M"), n, TRUE))),
  fever = with_gaps(rbinom(n, 1, 0.3)),
  cough = with_gaps(rbinom(n, 1, 0.4)),
  grade = with_gaps(ordered(sample(grades, n, TRUE), grades)),
  size = sample(c(5, 10, 50, 200), n, TRUE)
)
stopifnot(all(table(rows$grade) > 0), length(unique(rows$size)) == 4)  # daisy scales by the levels that occur

gower <- function(columns, ...) sprintf("%.15g", cluster::daisy(rows[columns], "gower", ...))
kinds <- list(logratio = "income", asymm = c("fever", "cough"), ordratio = "size")
distances <- data.frame(
  inferred = gower(c("height", "visits", "income", "region", "sex")),
  every_kind = gower(names(rows), type = kinds),
  weighted = gower(names(rows), type = kinds, weights = c(2, 1, 0.5, 3, 1, 0, 4, 1, 1.5, 1)),
  symmetric = gower(c("fever", "cough"), type = list(symm = 1:2)),
  asymmetric = gower(c("fever", "cough"), type = list(asymm = 1:2))
)
distances[distances == "NA"] <- NA
write.csv(rows, "rows.csv", na = "", quote = FALSE, row.names = FALSE)
write.csv(distances, "distances.csv", na = "", quote = FALSE, row.names = FALSE)
