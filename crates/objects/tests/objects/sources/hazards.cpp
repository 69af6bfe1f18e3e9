// What the shared C++ fixture leaves out. hazards_main.cpp prints the results.
#include <exception>
#include <typeinfo>
#define NI __attribute__((noinline))
extern "C" int printf(const char *, ...);

// Virtual bases need thunks, construction vtables and distinct base and complete constructors.
struct Root { int r = 1; virtual int id() const { return r; } virtual ~Root() {} };
struct Left : virtual Root { int l; NI Left() : l(id() + 1) {} NI int id() const override { return 10 + r; } };
struct Right : virtual Root { int m = 3; NI virtual int side(int x) const { return x / m; } };
struct Both : Left, Right {
  Both();
  ~Both();
  int id() const override;
  int side(int) const override;
};
NI Both::Both() { m += l; }
NI Both::~Both() { printf("~%d ", m); }
NI int Both::id() const { return l * 100 + m; }
NI int Both::side(int x) const { return x % m + r; }
NI Root *make() { return new Both; }
NI int use(Root *root) {
  int result = root->id() + dynamic_cast<Right *>(root)->side(50) + (typeid(*root) == typeid(Both));
  delete root;
  return result;
}

// Pointers to members and to closures keep their identity.
namespace {
struct Counter { int n = 0; NI int up() { return n += 3; } NI int down() { return n /= 2; } } counter;
int (Counter::*action)() = &Counter::up;
auto *const triple = +[](int x) { return x * 3 + counter.n; };
}
NI int act() { return (counter.*action)(); }
NI void flip() { action = action == &Counter::up ? &Counter::down : &Counter::up; }
NI int (*closure())(int) { return triple; }
NI bool is_closure(int (*f)(int)) { return f == triple; }

// Static members of templates are initialised under a guard, from a COMDAT constructor table.
static int serial;
NI int next_serial() { return ++serial; }
template <int N> struct Tag { static int value; };
template <int N> int Tag<N>::value = next_serial() * 0 + N;
NI int tags() { return Tag<1>::value++ * 10 + Tag<2>::value + serial * 100; }

// Destructors of statics and of thread-local objects run once, at exit.
namespace {
struct Noisy { int n; NI ~Noisy() { printf("exit %d\n", n); } };
Noisy global{1};
thread_local Noisy local{20};
Noisy &lazy() { static Noisy noisy{300}; return noisy; }
}
NI void touch() { global.n++; local.n++; lazy().n++; }
NI void touch_twice() { global.n += 2; local.n += 2; lazy().n += 2; }

// An exception is stored, thrown again and caught by its virtual base.
static std::exception_ptr stored;
NI void store() { try { throw Left(); } catch (...) { stored = std::current_exception(); } }
NI void pass_on() { try { std::rethrow_exception(stored); } catch (Left &left) { left.r = 5; throw; } }
NI int receive() { try { pass_on(); } catch (const Root &root) { return root.id(); } return 0; }
