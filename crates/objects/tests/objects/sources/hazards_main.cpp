#include <stdio.h>
struct Root;
Root *make();
int use(Root *), act(), (*closure())(int), tags(), receive();
bool is_closure(int (*)(int));
void flip(), touch(), touch_twice(), store();

int main() {
  printf("%d ", use(make()));
  printf("%d ", act());
  flip();
  printf("%d ", act());
  printf("%d %d ", closure()(2), is_closure(closure()));
  printf("%d ", tags());
  touch();
  touch_twice();
  store();
  printf("%d %d\n", tags(), receive());
}
