// A probit with crossed students and lecturers. Every cell holds one answer.
data {
  int N, K, S, D;
  vector[N] x;
  array[N] int y, student, lecturer;
  vector[S] information_s;
}
transformed data {
  array[N] int above;
  for (i in 1 : N) above[i] = y[i] + 1;
}
parameters {
  real b;
  vector[S] z_s;
  sum_to_zero_vector[D] d;
  real z_mean;
  vector<lower=0>[2] sds;
  ordered[K - 1] cuts;
}
model {
  vector[S] width = inv_sqrt(information_s + inv_square(sds[1]));
  vector[S] s = z_s .* width;
  real mean_s = mean(s);
  vector[K + 1] edges = append_row(-40, append_row(cuts + mean_s, 40)) / sqrt2();
  vector[N] mu = fma(x, b / sqrt2(), (s / sqrt2())[student] + (d / sqrt2())[lecturer]);
  target += sum(log(erfc(mu - edges[above]) - erfc(mu - edges[y])));
  target += sum(log(width)) + log(sds[2]);  // d has D - 1 degrees of freedom.
  s ~ normal(0, sds[1]);
  d ~ normal(0, sds[2]);
  z_mean ~ std_normal();
  sds ~ student_t(3, 0, 2.5);
  cuts + mean_s + z_mean * sds[2] / sqrt(D) ~ normal(0, 5);
  b ~ normal(0, 2.5);
}
