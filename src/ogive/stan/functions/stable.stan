// Gil-Pelaez inversion along the ray t = r exp(i h), where the integrand decays and barely
// oscillates. With r = reach * node^4, the quadrature on (0, 1) is good to about 1e-8.
vector stable_integral(vector x, real alpha, real beta, data vector node, data vector weight) {
  int n = rows(node);
  vector[n] u = square(square(node));
  vector[n] u_alpha = exp(4 * log(node) * alpha);
  real q = beta * tan(pi() * alpha / 2);
  real near = pow(30, -1 / alpha);
  vector[rows(x)] result;
  for (i in 1:rows(x)) {
    real v = x[i] + 1.5 * beta;
    real turn = 1.1 * v / hypot(v, 5);
    real h = turn / alpha;
    real reach = 1 / (near + v * sin(h) / 30);
    real linear = reach * (x[i] + q);
    real power = pow(reach, alpha);
    vector[n] decay = fma(u, -linear * sin(h), u_alpha * (power * (q * sin(turn) - cos(turn))));
    vector[n] phase = fma(u, linear * cos(h), u_alpha * (-power * (sin(turn) + q * cos(turn))));
    result[i] = 0.5 + (h + dot_product(4 * weight ./ node, exp(decay) .* sin(phase))) / pi();
  }
  return result;
}

// The standardised alpha-stable CDF in Nolan's S0 form. The integrand is singular at alpha = 1,
// so interpolate across it.
vector stable_below(vector x, real alpha, real beta, data vector node, data vector weight) {
  if (abs(alpha - 1) >= 1e-4) return stable_integral(x, alpha, beta, node, weight);
  real share = (alpha - 1 + 1e-4) / 2e-4;
  return (1 - share) * stable_integral(x, 1 - 1e-4, beta, node, weight)
         + share * stable_integral(x, 1 + 1e-4, beta, node, weight);
}
