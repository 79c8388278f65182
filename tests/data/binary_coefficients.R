# Writes binary_coefficients.csv: the similarities that R's proxy 0.4-27 gives for counts q, r, s and t.
counts <- rbind(expand.grid(q = c(0, 3), r = c(0, 2), s = c(0, 7), t = c(0, 4))[-1, ], c(11, 5, 1, 40), c(1, 9, 9, 2))
methods <- c(
  jaccard = "Jaccard", kulczynski = "Kulczynski2", russellrao = "Russel", matching = "simple matching",
  hamann = "Hamman", rogerstanimoto = "Tanimoto", braunblanquet = "Braun-Blanquet", faith = "Faith", dice = "Dice",
  phi = "Phi", yule = "Yule", ochiai = "Ochiai", simpson = "Simpson"
)
values <- sapply(methods, function(method) apply(counts, 1, function(n) {
  rows <- rbind(rep(c(TRUE, TRUE, FALSE, FALSE), n), rep(c(TRUE, FALSE, TRUE, FALSE), n))
  as.numeric(proxy::simil(rows, method = method))
}))
write.csv(cbind(counts, values), "binary_coefficients.csv", row.names = FALSE, quote = FALSE, na = "")
