// Ordered values from x[anchor] and the logs of the gaps on either side of it.
vector outward(vector x, int anchor) {
  vector[rows(x)] result;
  result[anchor] = x[anchor];
  for (k in (anchor + 1):rows(x)) result[k] = result[k - 1] + exp(x[k]);
  for (k in 1:(anchor - 1)) result[anchor - k] = result[anchor - k + 1] - exp(x[anchor - k]);
  return result;
}
