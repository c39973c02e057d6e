// Ordered values from x[anchor] and the logs of the gaps on either side of it.
vector outward(vector x, int anchor) {
  vector[rows(x)] result;
  result[anchor] = x[anchor];
  for (k in (anchor + 1):rows(x)) result[k] = result[k - 1] + exp(x[k]);
  for (k in 1:(anchor - 1)) result[anchor - k] = result[anchor - k + 1] - exp(x[anchor - k]);
  return result;
}

// The density of the thresholds between two given ends, if their gaps' shares of that range are
// logistic-normal. It takes log gaps, since a difference of thresholds would lose a narrow gap.
real log_logistic_normal(vector log_gap, real spread) {
  return -dot_self(log_gap - mean(log_gap)) / (2 * square(spread))
         + log_sum_exp(log_gap) - sum(log_gap);
}
