/* Preloaded into clang, this keeps the address of a deleted instruction from being used again soon.
   LLVM's check knows instructions by their addresses, and overlooks a new one that takes the place
   of an old one. Which do depends on the state of the heap, and so differs from run to run.

   It includes no header, since a cross compiler may have none for its own host. */

typedef __SIZE_TYPE__ size_t;
void *dlsym(void *, const char *);
size_t malloc_usable_size(void *);
#define RTLD_NEXT ((void *)-1)

/* The sizes of an instruction with its operands, and far more blocks than a pass frees. */
enum { SMALLEST = 64, LARGEST = 1024, KEPT = 1 << 20 };

static void *kept[KEPT];
static unsigned next;
static void (*real_free)(void *);

__attribute__((constructor)) static void start(void) {
  real_free = (void (*)(void *))dlsym(RTLD_NEXT, "free");
}

void free(void *block) {
  /* The little that is freed before the constructor runs is leaked. */
  if (!block || !real_free)
    return;
  size_t size = malloc_usable_size(block);
  if (size >= SMALLEST && size <= LARGEST) {
    unsigned slot = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED) % KEPT;
    block = __atomic_exchange_n(&kept[slot], block, __ATOMIC_ACQ_REL);
  }
  real_free(block);
}
