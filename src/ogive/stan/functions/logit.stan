vector cdf(vector z) {
  return inv_logit(z);
}

real log_below(real z) {
  return log_inv_logit(z);
}

real log_above(real z) {
  return log_inv_logit(-z);
}

real log_densities(vector z) {
  return sum(log_inv_logit(z)) + sum(log_inv_logit(-z));
}
