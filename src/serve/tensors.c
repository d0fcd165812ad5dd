#include "serve/tensors.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 8 };

static size_t string_count(const kiln_tensor *tensor) {
  return tensor->type == KILN_STRING ? tensor->bytes / sizeof(kiln_string) : 0;
}

static int compare_bytes(const void *a, size_t a_size, const void *b, size_t b_size) {
  if (a_size != b_size) return a_size < b_size ? -1 : 1;
  return a_size ? memcmp(a, b, a_size) : 0;
}

int kiln_tensor_compare(const kiln_tensor *a, const kiln_tensor *b) {
  int order = strcmp(a->name, b->name);
  if (!order) order = (int)a->type - (int)b->type;
  if (!order)
    order = compare_bytes(a->shape, (size_t)a->rank * sizeof *a->shape, b->shape,
                          (size_t)b->rank * sizeof *b->shape);
  if (!order && a->type != KILN_STRING) return compare_bytes(a->data, a->bytes, b->data, b->bytes);
  const kiln_string *x = a->data, *y = b->data;
  for (size_t i = 0; !order && i < string_count(a); i++)
    order = compare_bytes(x[i].data, x[i].size, y[i].data, y[i].size);
  return order;
}

static size_t footprint(const kiln_tensor *tensor) {
  const kiln_string *strings = tensor->data;
  size_t bytes = tensor->bytes;
  for (size_t i = 0; i < string_count(tensor); i++) bytes += strings[i].size;
  return kiln_round_up(bytes, ALIGNMENT);
}

size_t kiln_tensors_footprint(const kiln_tensor *tensors, size_t count) {
  size_t bytes = count * sizeof *tensors;
  for (size_t i = 0; i < count; i++) bytes += footprint(&tensors[i]);
  return bytes;
}

static void *append(char **end, const void *data, size_t bytes) {
  void *copy = bytes ? memcpy(*end, data, bytes) : *end;
  *end += bytes;
  return copy;
}

kiln_tensor *kiln_tensors_clone(const kiln_tensor *tensors, size_t count) {
  char *const block = malloc(kiln_tensors_footprint(tensors, count) + 1);
  if (!block) return NULL;
  char *end = block;
  kiln_tensor *copies = append(&end, tensors, count * sizeof *tensors);
  for (size_t t = 0; t < count; t++) {
    const kiln_string *strings = tensors[t].data;
    kiln_string *copied = copies[t].data = append(&end, tensors[t].data, tensors[t].bytes);
    for (size_t i = 0; i < string_count(&tensors[t]); i++)
      copied[i].data = append(&end, strings[i].data, strings[i].size);
    end = block + kiln_round_up((size_t)(end - block), ALIGNMENT);
  }
  return copies;
}
