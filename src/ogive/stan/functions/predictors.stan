// known + X * coefficient, with the well-filled columns of X dense and the rest in CSR form.
vector predictor(vector coefficient, data vector known, data matrix dense, array[] int dense_column,
                 data vector sparse, array[] int sparse_column, array[] int row_start) {
  int n = rows(known);
  vector[n] total;
  if (cols(dense) > 0) total = dense * coefficient[dense_column];
  if (rows(sparse) > 0) {
    vector[n] rest = csr_matrix_times_vector(n, rows(coefficient), sparse, sparse_column,
                                             row_start, coefficient);
    total = cols(dense) > 0 ? total + rest : rest;
  } else if (cols(dense) == 0) {
    return known;
  }
  return dot_self(known) > 0 ? total + known : total;
}

// The Householder reflection under which x[pivot] / sqrt(n) becomes the mean of the result, and
// the rest of x its orthonormal contrasts.
vector reflect(vector x, int pivot) {
  real root = sqrt(rows(x));
  real along = (x[pivot] * root - sum(x)) / (root - 1);
  vector[rows(x)] result = x + along / root;
  result[pivot] -= along;
  return result;
}
