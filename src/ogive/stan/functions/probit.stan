vector cdf(vector z) {
  return Phi(z);
}

// std_normal_lcdf has only an approximate gradient, so use erfc and then Mills' series.
real log_below(real z) {
  if (z > -30) return log(erfc(-z / sqrt2()) / 2);
  real w = inv_square(z);
  return -(square(z) + log(2 * pi())) / 2 - log(-z)
         + log1m(w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w)))));
}

real log_above(real z) {
  return log_below(-z);
}

real log_densities(vector z) {
  return -dot_self(z) / 2;
}
