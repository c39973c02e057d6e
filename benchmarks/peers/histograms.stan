data {
  int G;
  matrix[G, 5] counts;
}
parameters {
  vector[G] mu;
  vector[G] log_sigma;
  simplex[3] gaps;
}
model {
  vector[4] cuts = 1.5 + 3 * append_row(0, cumulative_sum(gaps));
  vector[G] inverse = exp(-log_sigma) / sqrt2();
  vector[G] below = erfc((mu - cuts[1]) .* inverse);  // Twice the CDF.
  target += dot_product(counts[ : , 1], log(below));
  for (k in 2 : 4) {
    vector[G] above = erfc((mu - cuts[k]) .* inverse);
    target += dot_product(counts[ : , k], log(above - below));
    below = above;
  }
  target += dot_product(counts[ : , 5], log(2 - below));
  mu ~ normal(3, 5);
  log_sigma ~ normal(log(1.5), 1);
}
