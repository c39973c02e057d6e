vector cdf(vector z) {
  return inv_cloglog(z);
}

// An overflow of exp would turn a zero gradient into NaN.
real log_above(real z) {
  return -exp(fmin(z, 709));
}

real log_below(real z) {
  return z < -40 ? z : log1m_exp(log_above(z));
}

real log_densities(vector z) {
  return sum(z - exp(z));
}
