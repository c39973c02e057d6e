vector cdf(vector z) {
  return 0.5 + atan(z) / pi();
}

real log_below(real z) {
  return log(atan2(1, -z) / pi());
}

real log_above(real z) {
  return log_below(-z);
}

real log_densities(vector z) {
  return -sum(log1p(square(z)));
}
