  // Gil-Pelaez inversion along the ray t = r exp(i h), where the integrand decays and barely
  // oscillates. With r = reach * node^4, 32 Gauss-Legendre nodes are good to about 1e-8.
  real stable_integral(real x, real alpha, real beta, data vector node, data vector weight) {
    real q = beta * tan(pi() * alpha / 2), v = x + 1.5 * beta;
    real turn = 1.1 * v / hypot(v, 5), h = turn / alpha;
    real reach = 1 / (pow(30, -1 / alpha) + v * sin(h) / 30);
    real linear = reach * (x + q), power = pow(reach, alpha);
    vector[32] u = square(square(node)), u_alpha = exp(4 * log(node) * alpha);
    vector[32] decay = fma(u, -linear * sin(h), u_alpha * (power * (q * sin(turn) - cos(turn))));
    vector[32] phase = fma(u, linear * cos(h), u_alpha * (-power * (sin(turn) + q * cos(turn))));
    return 0.5 + (h + dot_product(4 * weight ./ node, exp(decay) .* sin(phase))) / pi();
  }
  // The standardised alpha-stable CDF in Nolan's S0 form, interpolated across the pole at 1.
  real stable_below(real x, real alpha, real beta, data vector node, data vector weight) {
    if (abs(x) > 1e9) return x > 0;
    if (abs(alpha - 1) >= 1e-4) return stable_integral(x, alpha, beta, node, weight);
    real share = (alpha - 1 + 1e-4) / 2e-4;
    return (1 - share) * stable_integral(x, 1 - 1e-4, beta, node, weight)
           + share * stable_integral(x, 1 + 1e-4, beta, node, weight);
  }
  // A floor of 1e-8 is part of this link, since a bin in a light tail can come out below zero.
  matrix log_intervals(matrix z, vector alpha, vector beta, int n_category, data vector node,
                       data vector weight) {
    matrix[rows(z), cols(z)] below;
    for (k in 1:cols(z)) for (i in 1:rows(z)) {
      below[i, k] = stable_below(z[i, k], alpha[i], beta[i], node, weight);
    }
    return log((1 - n_category * 1e-8) * (below[:, 2:] - below[:, :cols(z) - 1]) + 1e-8);
  }
