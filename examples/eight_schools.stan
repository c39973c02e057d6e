data {
  int J;
  vector[J] y, sigma;
}
parameters {
  real mu;
  real<lower=0> variance;
  vector[J] z;
}
transformed parameters {
  real tau = sqrt(variance);
  vector[J] theta = mu + tau * z;
}
model {
  mu ~ normal(0, 10);
  variance ~ inv_gamma(3, 60);
  z ~ std_normal();
  y ~ normal(theta, sigma);
}
