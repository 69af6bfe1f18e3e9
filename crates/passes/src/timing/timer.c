/* A GCC plugin that writes the CPU time of each pass on each function, and of the front end in each
   file, as lines of NANOSECONDS, KIND, NAME and SYMBOL with tabs between.

   It needs no plugin headers, which few machines have. So it relies on two layouts that have stood
   since GCC 4.9, and the caller tries it on a known input first. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>

struct pass { void *virtuals; int type; const char *name; };
struct identifier { void *common[3]; const char *text; };
struct place { const char *file; long rest[7]; };
struct plugin { const char *name, *path; int count; struct { const char *key, *value; } *arguments; };

int plugin_is_GPL_compatible;
extern struct pass *volatile current_pass;
extern void *current_function_decl;
extern int get_named_event_id(const char *name, int insert);
extern void register_callback(const char *plugin, int event, void (*call)(void *, void *), void *data);

static struct identifier *(*assembler_name)(void *declaration);
static void *(*instantiation)(void);
static struct place (*expand)(unsigned long location);
static void *location;
static int location_is_wide;

enum { MAX_TICKS = 1 << 20 };
static struct { unsigned long location; unsigned spent, instantiating; } ticks[MAX_TICKS];
static volatile int tick_count, busy, parsed;
static volatile long last, in_pass, between;
static const struct pass *pass;
static const char *symbol;
static FILE *out;

static long elapsed(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  long before = last;
  last = time.tv_sec * 1000000000L + time.tv_nsec;
  return last - before;
}

/* No event marks the end of a pass, and none follows the parser, so a timer looks in. */
static void tick(int signal) {
  if (busy || (!parsed && tick_count == MAX_TICKS)) return;
  long spent = elapsed();
  if (current_pass && pass) {
    in_pass += spent;
  } else if (parsed) {
    between += spent;
  } else {
    ticks[tick_count].location = location_is_wide ? *(unsigned long *)location : *(unsigned *)location;
    ticks[tick_count].instantiating = instantiation && instantiation();
    ticks[tick_count++].spent = spent;
  }
}

static void end_pass(void *unused, void *data) {
  busy = 1;
  if (pass) {
    const char *kind = pass->type == 0 ? "tree" : pass->type == 1 ? "rtl" : "ipa";
    fprintf(out, "%ld\t%s\t%s\t%s\n", in_pass + elapsed(), kind, pass->name ? pass->name : "", symbol);
  }
  pass = 0, in_pass = 0, busy = 0;
}

static void start_pass(void *next, void *data) {
  end_pass(0, 0);
  busy = parsed = 1;
  pass = next;
  symbol = pass->type < 2 && current_function_decl ? assembler_name(current_function_decl)->text : "";
  /* What precedes a function's passes is done for it: lowering its body, or inlining into it. */
  between += elapsed();
  if (between > 20000) fprintf(out, "%ld\tbetween\t\t%s\n", between, symbol), between = 0;
  busy = 0;
}

static void finish(void *unused, void *data) {
  end_pass(0, 0);
  setitimer(ITIMER_REAL, &(struct itimerval){0}, 0);
  for (int i = 0; i < tick_count; i++) {
    const char *file = expand(ticks[i].location).file;
    fprintf(out, "%u\t%s\t%s\t\n", ticks[i].spent, ticks[i].instantiating ? "template" : "parse", file ? file : "");
  }
  fflush(out);
}

int plugin_init(struct plugin *plugin, void *version) {
  assembler_name = dlsym(RTLD_DEFAULT, "_Z19decl_assembler_nameP9tree_node");
  instantiation = dlsym(RTLD_DEFAULT, "_Z21current_instantiationv");
  location = dlsym(RTLD_DEFAULT, "input_location");
  expand = dlsym(RTLD_DEFAULT, "_Z15expand_locationj");
  if (!expand) expand = dlsym(RTLD_DEFAULT, "_Z15expand_locationm"), location_is_wide = 1;
  if (!assembler_name || !location || !expand || plugin->count != 1) return 1;
  if (!(out = fopen(plugin->arguments[0].value, "w"))) return 1;
  register_callback(plugin->name, get_named_event_id("PLUGIN_PASS_EXECUTION", 0), start_pass, 0);
  register_callback(plugin->name, get_named_event_id("PLUGIN_OVERRIDE_GATE", 0), end_pass, 0);
  register_callback(plugin->name, get_named_event_id("PLUGIN_FINISH_UNIT", 0), finish, 0);
  elapsed();
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_RESTART}, 0);
  return setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, 0);
}
