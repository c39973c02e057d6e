// The log density of one prior, summed over x, up to a constant.
// Families: 1 normal, 2 Student-t, 3 uniform, 4 Gamma(shape, rate) on 1 / x^2.
real log_prior(vector x, int family, real loc, real scale, real df, real shape, real rate) {
  if (family == 1) return -dot_self(x - loc) / (2 * square(scale));
  if (family == 2) return -(df + 1) / 2 * sum(log1p(square(x - loc) / (df * square(scale))));
  if (family == 4) return -(2 * shape + 1) * sum(log(x)) - rate * sum(inv_square(x));
  return 0;
}

// Maps the real line onto (low, high). At least one of the two is finite.
vector bounded(vector x, real low, real high) {
  if (is_inf(high)) return low + exp(x);
  if (is_inf(low)) return high - exp(x);
  return low + (high - low) * inv_logit(x);
}

real bounded_log_slope(vector x, real low, real high) {
  if (is_inf(low) || is_inf(high)) return sum(x);
  return sum(log_inv_logit(x)) + sum(log1m_inv_logit(x));
}
