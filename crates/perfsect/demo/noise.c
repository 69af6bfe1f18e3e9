#include "photo.h"

void add_grain(uint8_t *image, uint64_t seed) {
  for (int i = 0; i < PIXELS; i++) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    image[i] += seed >> 56;
  }
}
