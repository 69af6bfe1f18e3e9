#include "photo.h"

static inline uint8_t midway(uint8_t a, uint8_t b) {
  return (a + b + 1) / 2;
}

void blend(uint8_t *restrict image, const uint8_t *restrict layer) {
  for (int i = 0; i < PIXELS; i++)
    image[i] = midway(image[i], layer[i]);
}

void trail(uint8_t *image) {
  unsigned glow = 0;
  for (int i = 0; i < PIXELS; i++)
    image[i] = glow = (3 * glow + image[i]) / 4;
}
