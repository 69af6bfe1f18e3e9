/* A clang plugin that prints each string of the form disable-some-words in the running compiler.
 * LLVM keeps some options out of --help-hidden and of its spelling suggestions, so its memory is
 * the only place that names them. Needs no header. */

typedef __SIZE_TYPE__ size_t;
int dprintf(int, const char *, ...);
void *memmem(const void *, size_t, const void *, size_t);

/* Elf64_Phdr, and the start of struct dl_phdr_info. */
struct segment { unsigned type, flags; size_t offset, address, physical, size, in_memory, align; };
struct image { const char *base, *name; const struct segment *segments; unsigned short count; };
int dl_iterate_phdr(int (*)(const struct image *, size_t, void *), void *);

enum { loaded = 1, readable = 4 };

static int search(const struct image *image, size_t size, void *unused) {
  for (const struct segment *s = image->segments; s < image->segments + image->count; s++) {
    if (s->type != loaded || !(s->flags & readable)) continue;
    const char *at = image->base + s->address, *limit = at + s->size;
    while ((at = memmem(at, limit - at, "disable-", 8))) {
      const char *start = at;
      while (at < limit && (*at == '-' || (*at >= 'a' && *at <= 'z') || (*at >= '0' && *at <= '9')))
        at++;
      if (at < limit && !*at) dprintf(1, "%s\n", start);
    }
  }
  return 0;
}

__attribute__((constructor)) static void start(void) {
  if (sizeof(size_t) == 8) dl_iterate_phdr(search, 0);
}
