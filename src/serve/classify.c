#include "serve/classify.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/type.h"

enum { MOST_CLASSES = 1000000 };

typedef struct candidate {
  uint64_t key; /* ordered as the scores are, whatever their type */
  size_t index;
} candidate;

static uint64_t key_of(const kiln_tensor *scores, size_t at) {
  const uint64_t sign = UINT64_C(1) << 63;
  if (!kiln_type_is_float(scores->type)) {
    const uint64_t bits = (uint64_t)kiln_load_integer(scores->type, scores->data, at);
    return kiln_type_is_signed_integer(scores->type) ? bits ^ sign : bits;
  }
  const double value = kiln_load_real(scores->type, scores->data, at) + 0.0; /* -0 becomes 0 */
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? 0 : bits & sign ? ~bits : bits | sign;
}

static bool is_better(candidate a, candidate b) {
  return a.key != b.key ? a.key > b.key : a.index < b.index;
}

static void sift_down(candidate *heap, size_t size, size_t at) {
  const candidate moving = heap[at];
  for (size_t child; (child = 2 * at + 1) < size; at = child) {
    child += child + 1 < size && is_better(heap[child + 1], heap[child]);
    if (!is_better(heap[child], moving)) break;
    heap[at] = heap[child];
  }
  heap[at] = moving;
}

static kiln_string describe(kiln_arena *arena, const kiln_port *port, const kiln_tensor *scores,
                            size_t at, size_t index) {
  const kiln_type type = scores->type;
  const kiln_string label = index < port->label_count ? port->labels[index] : (kiln_string){"", 0};
  const char *colon = label.size ? ":" : "", *text;
  if (kiln_type_is_float(type))
    text = kiln_arena_printf(arena, "%f:%zu%s%.*s", kiln_load_real(type, scores->data, at), index,
                             colon, (int)label.size, label.data);
  else
    text = kiln_arena_printf(
        arena, type == KILN_UINT64 ? "%" PRIu64 ":%zu%s%.*s" : "%" PRId64 ":%zu%s%.*s",
        kiln_load_integer(type, scores->data, at), index, colon, (int)label.size, label.data);
  return (kiln_string){text, strlen(text)};
}

kiln_status *kiln_classify(kiln_arena *arena, const kiln_port *port, bool batched, size_t count,
                           kiln_tensor *tensor) {
  batched = batched && tensor->rank > 0;
  const size_t items = batched ? (size_t)tensor->shape[0] : 1;
  size_t classes = 1;
  for (int i = batched; i < tensor->rank; i++) classes *= (size_t)tensor->shape[i];
  if (classes > MOST_CLASSES)
    return kiln_invalid("classification takes at most %d classes, not %zu", MOST_CLASSES, classes);
  count = KILN_MIN(count, classes);

  candidate *heap = KILN_NEW(arena, candidate, classes);
  kiln_string *best = KILN_NEW(arena, kiln_string, items * count);
  for (size_t item = 0; count && item < items; item++) {
    const size_t first = item * classes;
    for (size_t i = 0; i < classes; i++) heap[i] = (candidate){key_of(tensor, first + i), i};
    for (size_t i = classes / 2; i--;) sift_down(heap, classes, i);
    for (size_t i = 0; i < count; i++) {
      best[item * count + i] = describe(arena, port, tensor, first + heap->index, heap->index);
      *heap = heap[classes - 1 - i];
      sift_down(heap, classes - 1 - i, 0);
    }
  }
  *tensor = (kiln_tensor){tensor->name,     KILN_STRING, 1 + batched,
                          {(int64_t)items}, best,        items * count * sizeof *best};
  tensor->shape[batched] = (int64_t)count;
  return NULL;
}
