/* A plugin that decides which optional passes run, and prints the lines of
 * -opt-bisect-limit. It needs no header of LLVM or libc. It relies on LLVM's private ABI, so it
 * is used only after its listing has been seen to equal the compiler's own.
 *
 * What to skip is in a file named like the plugin, with `.rules` added. plugin.rs writes it. */

typedef __SIZE_TYPE__ size_t;
typedef struct { const char *data; size_t size; } string_ref;

int dprintf(int, const char *, ...);
int memcmp(const void *, const void *, size_t);
void *memmem(const void *, size_t, const void *, size_t);
size_t strlen(const char *);
int mprotect(void *, size_t, int);
int asprintf(char **, const char *, ...);
int atoi(const char *);
void *calloc(size_t, size_t);
void *fopen(const char *, const char *);
int fclose(void *);
long getdelim(char **, size_t *, int, void *);
struct origin { const char *file, *rest[3]; };
int dladdr(const void *, struct origin *);
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
struct image { const char *base, *name; };
int dl_iterate_phdr(int (*)(const struct image *, size_t, void *), void *);

/* An empty unit and a zero occurrence match any. The list ends with a null pass. */
static struct rule { const char *pass, *unit; int occurrence, seen; } *rules;
/* Numbers of executions to skip, ascending. The list ends with zero. */
static int *skipped;

static const char *field(void *file) {
  char *text = 0;
  size_t size = 0;
  return getdelim(&text, &size, 0, file) > 0 ? text : "";
}

/* Each field ends with a null byte, and each of the two lists starts with its length. */
static int read_rules(void) {
  struct origin plugin;
  char *path;
  if (!dladdr(&rules, &plugin) || asprintf(&path, "%s.rules", plugin.file) < 0) return 0;
  void *file = fopen(path, "r");
  if (!file) return 0;
  int count = atoi(field(file));
  rules = calloc(count + 1, sizeof *rules);
  for (int i = 0; i < count; i++) {
    rules[i].pass = field(file);
    rules[i].unit = field(file);
    rules[i].occurrence = atoi(field(file));
  }
  count = atoi(field(file));
  skipped = calloc(count + 1, sizeof *skipped);
  for (int i = 0; i < count; i++) skipped[i] = atoi(field(file));
  fclose(file);
  return 1;
}

static int equals(string_ref s, const char *text) {
  return s.size == strlen(text) && !memcmp(s.data, text, s.size);
}

static int starts(string_ref s, const char *text) {
  return s.size >= strlen(text) && !memcmp(s.data, text, strlen(text));
}

static string_ref trimmed(string_ref s, size_t front, size_t back) {
  return (string_ref){s.data + front, s.size - front - back};
}

/* The functions that a target names, separated by ", ". Mirrors `Target::parse` in log.rs. */
static string_ref units(string_ref pass, string_ref target) {
  static char last[1 << 14];
  static size_t last_size;
  const char *in = memmem(target.data, target.size, " in function ", 13);
  if (in) return trimmed(target, in + 13 - target.data, 0);
  if (starts(target, "function (")) return trimmed(target, 10, 1);
  if (starts(target, "module (") || equals(target, "[module]") ||
      memmem(target.data, target.size, ", ..., ", 7))
    return (string_ref){"[module]", 8};
  if (starts(target, "(")) return trimmed(target, 1, 1);
  /* The code generator names the function only after its loop passes have run. */
  if (equals(target, "loop") && memmem(pass.data, pass.size, " ", 1)) return trimmed(target, 0, 4);
  if (starts(target, "Loop at depth") || starts(target, "Parallel Loop at depth") ||
      starts(target, "<unnamed loop>"))
    return (string_ref){last, last_size};
  last_size = target.size < sizeof last ? target.size : 0;
  for (size_t i = 0; i < last_size; i++) last[i] = target.data[i];
  return target;
}

/* ThinLTO may have added a hash to a function's name. */
static int is_called(string_ref function, const char *unit) {
  const char *hash = memmem(function.data, function.size, ".llvm.", 6);
  return equals(function, unit) ||
         (hash && equals((string_ref){function.data, hash - function.data}, unit));
}

static int includes(string_ref list, const char *unit) {
  const char *comma;
  while ((comma = memmem(list.data, list.size, ", ", 2))) {
    if (is_called((string_ref){list.data, comma - list.data}, unit)) return 1;
    list = trimmed(list, comma + 2 - list.data, 0);
  }
  return is_called(list, unit);
}

static _Bool should_run(void *self, string_ref pass, string_ref target) {
  static int number, next_skipped;
  _Bool run = ++number != skipped[next_skipped];
  next_skipped += !run;
  string_ref on = units(pass, target);
  for (struct rule *r = rules; r->pass; r++)
    if (equals(pass, r->pass) && (!*r->unit || includes(on, r->unit)) &&
        (++r->seen == r->occurrence || !r->occurrence))
      run = 0;
  dprintf(2, "BISECT: %srunning pass (%d) %.*s on %.*s\n", run ? "" : "NOT ", number,
          (int)pass.size, pass.data, (int)target.size, target.data);
  return run;
}

static _Bool is_enabled(void *self) { return 1; }
static void destroy(void *self) {}

/* A linker loads LLVM's plugin without making its symbols known to other plugins. */
static int open_linker_plugin(const struct image *image, size_t size, void *library) {
  enum { lazy_and_already_loaded = 5 };
  if (!memmem(image->name, strlen(image->name), "/LLVMgold", 9)) return 0;
  *(void **)library = dlopen(image->name, lazy_and_already_loaded);
  return 1;
}

/* What a linker and rustc's LLVM call in a plugin. Both only have to succeed. */
int onload(void *interface) { return 0; }
struct plugin { unsigned api; const char *name, *version; void (*add_passes)(void *); };
#if LLVM_PLUGIN_API == 1
struct plugin llvmGetPassPluginInfo(void) { return (struct plugin){1, "gate", "1", destroy}; }
#else
struct later_plugin { struct plugin start; void *before_codegen; };
struct later_plugin llvmGetPassPluginInfo(void) {
  return (struct later_plugin){{LLVM_PLUGIN_API, "gate", "1", destroy}, 0};
}
#endif

__attribute__((constructor)) static void install(void) {
  static void *virtuals[] = {destroy, destroy, should_run, is_enabled};
  if (!read_rules()) return;
  void *llvm = 0;
  dl_iterate_phdr(open_linker_plugin, &llvm);
  void **(*global_gate)(void) = dlsym(llvm, "_ZN4llvm17getGlobalPassGateEv");
  if (global_gate) {
    *global_gate() = virtuals;
    return;
  }
#ifdef __x86_64__
  /* Older releases call OptBisect::checkPass directly and bind it inside libLLVM, so neither a
   * virtual table nor a symbol can be replaced. Its entry becomes `movabs rax, f; jmp rax`. */
  unsigned char *check_pass = dlsym(llvm, "_ZN4llvm9OptBisect9checkPassENS_9StringRefES1_");
  struct __attribute__((packed)) jump { short movabs; void *to; short jmp; };
  char *page = (char *)((size_t)check_pass & -4096);
  size_t size = (char *)check_pass + sizeof(struct jump) - page;
  enum { read_execute = 5, read_write_execute = 7 };
  if (check_pass && !mprotect(page, size, read_write_execute)) {
    *(struct jump *)check_pass = (struct jump){(short)0xb848, should_run, (short)0xe0ff};
    mprotect(page, size, read_execute);
  }
#endif
}
