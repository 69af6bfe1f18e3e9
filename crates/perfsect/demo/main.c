#include <stdio.h>

#include "photo.h"

static uint8_t image[PIXELS], layer[PIXELS];

int main(void) {
  uint64_t sum = 0;
  for (int frame = 1; frame <= 60; frame++) {
    add_grain(layer, frame);
    for (int coat = 0; coat < 30; coat++)
      blend(image, layer);
    trail(image);
    sum += fingerprint(image) + commonest(image);
  }
  printf("%016llx\n", (unsigned long long)sum);
  return 0;
}
