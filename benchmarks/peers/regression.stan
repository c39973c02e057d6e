// A logit regression on counts. ordered_logistic_glm takes no counts, and is slower than this.
data {
  int N, P, K;
  matrix[N, P] x;
  array[N] int y;
  vector[N] n;
}
transformed data {
  array[N] int above;
  for (i in 1 : N) above[i] = y[i] + 1;
}
parameters {
  vector[P] b;
  ordered[K - 1] cuts;
}
model {
  vector[K + 1] edges = append_row(-40, append_row(cuts, 40));
  vector[N] mu = x * b;
  target += dot_product(n, log(inv_logit(edges[above] - mu) - inv_logit(edges[y] - mu)));
  cuts ~ normal(0, 5);
  b ~ normal(0, 2.5);
}
