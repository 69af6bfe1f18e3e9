static inline int weigh(const int *a, int n) {
  int s = 0;
  for (int i = 0; i < n; i++)
    s += a[i * 5] * a[i];
  return s;
}

int first(const int *a, int n) { return weigh(a, n) + 1; }

int second(const int *a, int n) {
  int s = 0;
  for (int i = 0; i < n; i++)
    s ^= a[i * 7] + i;
  return s;
}

void pair(double *restrict a, const double *restrict b) {
  a[0] = b[0] * b[2] + 1;
  a[1] = b[1] * b[3] + 2;
}

void other_pair(double *restrict a, const double *restrict b) {
  a[0] = b[0] / b[2] - 1;
  a[1] = b[1] / b[3] - 2;
}
