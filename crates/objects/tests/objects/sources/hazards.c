/* What the shared fixtures leave out. hazards_main.c prints the results. */
#include <stdio.h>
#define NI __attribute__((noinline))

/* Priorities order the constructors, and each destructor runs once. */
static char trail[8];
static int marks;
__attribute__((constructor(300))) static void second(void) { trail[marks++] = 'b'; }
__attribute__((constructor(200))) static void first(void) { trail[marks++] = 'a'; }
__attribute__((destructor)) static void last(void) { printf("destructor %d\n", marks++); }
NI const char *get_trail(void) { return trail; }

/* LLVM stores 1 for 42, in a variable of the same name, size and initial value. */
static char flag;
NI void set_flag(void) { flag = 42; }
NI int get_flag(void) { return flag; }

/* A table that is found by its section's bounds. */
static int twice(int x) { return 2 * x; }
static int square(int x) { return x * x; }
__attribute__((used, section("steps"))) static int (*const step_a)(int) = twice;
__attribute__((used, section("steps"))) static int (*const step_b)(int) = square;
extern int (*const __start_steps[])(int), (*const __stop_steps[])(int);
NI int sum_steps(int x) {
  int sum = 0;
  for (int (*const *step)(int) = __start_steps; step < __stop_steps; step++) sum += (*step)(x);
  return sum;
}

/* Calls within one section leave no relocation. */
__attribute__((section(".text.shared"))) static NI int inner(int x) { return x / 3; }
__attribute__((section(".text.shared"))) NI int outer_a(int x) { return inner(x) + 1; }
__attribute__((section(".text.shared"))) NI int outer_b(int x) { return inner(x) + outer_a(x); }

/* Aliases, a weak definition and an indirect function. */
NI int original(int x) { return x % 11; }
int alias(int) __attribute__((alias("original")));
__attribute__((weak)) int overridable(int x) { return x % 5; }
static int chosen(int x) { return x % 7; }
static int (*choose(void))(int) { return chosen; }
int indirect(int) __attribute__((ifunc("choose")));
NI int call_all(int x) { return alias(x) * 100 + overridable(x) * 10 + indirect(x); }

/* A constant within a function, whose address the program compares. */
static inline const int *marker(void) { static const int mark[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9}; return mark; }
NI const int *get_marker(void) { return marker(); }
NI int is_marker(const int *p) { return p == marker(); }

/* Common with -fcommon. */
int tentative;
NI void bump(void) { tentative += 3; }
NI int bumped(void) { return tentative; }
