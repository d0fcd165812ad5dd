#include "tools/load/compare.h"

#include <math.h>
#include <string.h>

#include "base/type.h"
#include "serve/tensors.h"

static const kiln_tensor *find(kiln_outputs outputs, const char *name) {
  for (size_t i = 0; i < outputs.count; i++)
    if (!strcmp(outputs.tensors[i].name, name)) return &outputs.tensors[i];
  return NULL;
}

static kiln_difference *row_for(kiln_arena *arena, kiln_comparison *comparison, const char *name) {
  for (size_t i = 0; i < comparison->count; i++)
    if (!strcmp(comparison->outputs[i].name, name)) return &comparison->outputs[i];
  KILN_APPEND(arena, comparison->outputs, comparison->count, (kiln_difference){name});
  return &comparison->outputs[comparison->count - 1];
}

/* Large integers that differ may be the same double. */
static double integer_distance(const kiln_tensor *a, const kiln_tensor *b, size_t i) {
  const int64_t x = kiln_load_integer(a->type, a->data, i),
                y = kiln_load_integer(b->type, b->data, i);
  const bool below = a->type == KILN_UINT64 ? (uint64_t)x < (uint64_t)y : x < y;
  return (double)(below ? (uint64_t)y - (uint64_t)x : (uint64_t)x - (uint64_t)y);
}

static void compare_number(kiln_arena *arena, const kiln_tensor *a, const kiln_tensor *b, size_t i,
                           kiln_difference *row) {
  const double x = kiln_load_real(a->type, a->data, i), y = kiln_load_real(b->type, b->data, i);
  if (isfinite(x) && isfinite(y)) {
    const bool whole = a->type == b->type && kiln_type_is_integer(a->type);
    row->largest = fmax(row->largest, whole ? integer_distance(a, b, i) : fabs(x - y));
    row->largest_value = fmax(row->largest_value, fmax(fabs(x), fabs(y)));
  } else if (isnan(x) && isnan(y)) {
    row->shared_nans++;
  } else if (x != y && !row->mismatch) {
    row->mismatch = kiln_arena_printf(arena, "element %zu is %g against %g", i, isnan(x) ? NAN : x,
                                      isnan(y) ? NAN : y);
  }
}

static void compare_string(kiln_arena *arena, const kiln_tensor *a, const kiln_tensor *b, size_t i,
                           kiln_difference *row) {
  const kiln_string x = ((const kiln_string *)a->data)[i], y = ((const kiln_string *)b->data)[i];
  if (row->mismatch || (x.size == y.size && (!x.size || !memcmp(x.data, y.data, x.size)))) return;
  row->mismatch =
      kiln_arena_printf(arena, "element %zu is '%.*s' against '%.*s'", i, (int)KILN_MIN(x.size, 40),
                        x.size ? x.data : "", (int)KILN_MIN(y.size, 40), y.size ? y.data : "");
}

static void compare_tensors(kiln_arena *arena, const kiln_tensor *a, const kiln_tensor *b,
                            kiln_difference *row) {
  if (a->type != b->type && !row->mismatch)
    row->mismatch =
        kiln_arena_printf(arena, "%s against %s", kiln_type_name(a->type), kiln_type_name(b->type));
  if (!row->mismatch &&
      (a->rank != b->rank || memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) != 0))
    row->mismatch =
        kiln_arena_printf(arena, "shape %s against %s", kiln_dims_label(a->shape, a->rank).text,
                          kiln_dims_label(b->shape, b->rank).text);
  /* The values are still worth comparing, as long as they can be paired. */
  const size_t count = a->bytes / kiln_type_size(a->type);
  const bool is_text = a->type == KILN_STRING;
  if (count != b->bytes / kiln_type_size(b->type) || is_text != (b->type == KILN_STRING)) return;
  row->element_count += count;
  for (size_t i = 0; i < count; i++)
    (is_text ? compare_string : compare_number)(arena, a, b, i, row);
}

kiln_comparison kiln_compare(kiln_arena *arena, const kiln_outputs *first,
                             const kiln_outputs *second, size_t sample_count) {
  kiln_comparison comparison = {0};
  for (size_t sample = 0; sample < sample_count; sample++) {
    const kiln_outputs ours = first[sample], theirs = second[sample];
    const bool lone = ours.count == 1 && theirs.count == 1;
    for (size_t i = 0; i < ours.count; i++) {
      const kiln_tensor *a = &ours.tensors[i], *b = lone ? theirs.tensors : find(theirs, a->name);
      const kiln_tensor *earliest = find(first[0], a->name);
      kiln_difference *row = row_for(arena, &comparison, a->name);
      row->varies |= !earliest || kiln_tensor_compare(a, earliest);
      if (b)
        compare_tensors(arena, a, b, row);
      else
        row->mismatch = "only the first server returns it";
    }
    for (size_t i = 0; i < theirs.count && !lone; i++)
      if (!find(ours, theirs.tensors[i].name))
        row_for(arena, &comparison, theirs.tensors[i].name)->mismatch =
            "only the second server returns it";
  }
  return comparison;
}

kiln_status *kiln_comparison_check(kiln_comparison comparison, double tolerance) {
  if (!comparison.count) return kiln_invalid("neither server returned an output");
  for (const kiln_difference *row = comparison.outputs; row < comparison.outputs + comparison.count;
       row++) {
    if (row->mismatch) return kiln_invalid("output '%s' differs: %s", row->name, row->mismatch);
    if (row->largest > tolerance)
      return kiln_invalid("output '%s' differs by %g, above the tolerance of %g", row->name,
                          row->largest, tolerance);
  }
  return NULL;
}
