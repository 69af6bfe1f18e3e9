#include "photo.h"

uint64_t fingerprint(const uint8_t *image) {
  uint64_t hash = 14695981039346656037u;
  for (int i = 0; i < PIXELS; i++)
    hash = (hash ^ image[i]) * 1099511628211u;
  return hash;
}

unsigned commonest(const uint8_t *image) {
  unsigned counts[256] = {0}, best = 0;
  for (int i = 0; i < PIXELS; i++)
    if (++counts[image[i]] > counts[best])
      best = image[i];
  return best;
}
