#include <stdio.h>
const char *get_trail(void);
const int *get_marker(void);
void set_flag(void), bump(void);
int get_flag(void), sum_steps(int), outer_b(int), call_all(int), is_marker(const int *), bumped(void);

int main(void) {
  set_flag();
  bump();
  printf("%s %d %d %d ", get_trail(), get_flag(), sum_steps(5), outer_b(30));
  printf("%d %d %d\n", call_all(24), is_marker(get_marker()), bumped());
  return 0;
}
