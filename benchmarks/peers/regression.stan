// A logit regression; or, if there are students and lecturers, a probit with crossed effects.
data {
  int N, P, K, S, D;
  matrix[N, P] x;
  array[N] int y;
  vector[N] n;
  array[S ? N : 0] int student, lecturer;
}
transformed data {
  array[N] int above;
  for (i in 1 : N) above[i] = y[i] + 1;
}
parameters {
  ordered[K - 1] cuts;
  vector[P] b;
  vector<lower=0>[S ? 2 : 0] sds;
  vector[S] s;
  vector[D] d;
}
model {
  vector[K + 1] edges = append_row(-40, append_row(cuts, 40));
  if (S) {
    vector[N] mu = (x * b + s[student] + d[lecturer]) / sqrt2();
    edges /= sqrt2();
    target += dot_product(n, log(erfc(mu - edges[above]) - erfc(mu - edges[y])));
    s ~ normal(0, sds[1]);
    d ~ normal(0, sds[2]);
    sds ~ student_t(3, 0, 2.5);
  } else {
    vector[N] mu = x * b;
    target += dot_product(n, log(inv_logit(edges[above] - mu) - inv_logit(edges[y] - mu)));
  }
  cuts ~ normal(0, 5);
  b ~ normal(0, 2.5);
}
