/* A toy photo pipeline: make a grey image, filter it, and sum it up. */
#include <stdint.h>

enum { PIXELS = 1 << 14 };

void add_grain(uint8_t *image, uint64_t seed);
void blend(uint8_t *restrict image, const uint8_t *restrict layer);
void trail(uint8_t *image);
uint64_t fingerprint(const uint8_t *image);
unsigned commonest(const uint8_t *image);
