// log(F(high) - F(low)), taken in the nearer tail. Either end may be infinite.
real log_interval(real low, real high) {
  if (low == negative_infinity()) return log_below(high);
  if (high == positive_infinity()) return log_above(low);
  if (low + high > 0) return log_diff_exp(log_above(low), log_above(high));
  return log_diff_exp(log_below(high), log_below(low));
}

// The log likelihood of the cells, each between two edges z. The two indices past the end of z
// stand for minus and plus infinity.
real log_cells(vector z, array[] int low, array[] int high, data vector count) {
  vector[rows(z) + 2] below = append_row(cdf(z), [0, 1]');
  vector[rows(count)] p = below[high] - below[low];
  real total = 0;
  for (c in 1:rows(p)) {
    if (p[c] < 1e-6) {  // The difference has lost its digits, so start again in logs.
      total += count[c] * log_interval(low[c] > rows(z) ? negative_infinity() : z[low[c]],
                                       high[c] > rows(z) ? positive_infinity() : z[high[c]]);
      p[c] = 1;
    }
  }
  return total + dot_product(count, log(p));
}

// A Dirichlet prior on the category probabilities that the thresholds imply at mu 0 and sigma 1.
real log_dirichlet(vector threshold, real shape) {
  int n = rows(threshold);
  real total = log_below(threshold[1]) + log_above(threshold[n]);
  for (k in 2:n) total += log_interval(threshold[k - 1], threshold[k]);
  return (shape - 1) * total + log_densities(threshold);
}
