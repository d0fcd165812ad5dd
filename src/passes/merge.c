/* Common subexpressions. As the last rule, this remembers only nodes that the sweep has passed, so
 * a twin is always earlier. It may have been edited or removed since, so it is compared in full. */
#include <string.h>

#include "passes/rules.h"

/* Exporters write a constant anew for each reader. Up to this size, equal ones count as one. */
enum { MAX_COMPARED_BYTES = 1024 };

/* 0 for a value that equals only itself. */
static size_t compared_bytes(const kiln_value *value) {
  if (!kiln_value_is_constant(value)) return 0;
  const kiln_view view = kiln_view_of(&value->fact);
  return kiln_view_bytes(&view) <= MAX_COMPARED_BYTES ? kiln_view_bytes(&view) : 0;
}

static bool same_value(const kiln_value *a, const kiln_value *b) {
  if (a == b) return true;
  const size_t bytes = compared_bytes(a);
  return bytes && bytes == compared_bytes(b) && a->fact.type == b->fact.type &&
         kiln_same_shape(a, b) && !memcmp(a->fact.data, b->fact.data, bytes);
}

static bool same_node(const kiln_node *a, const kiln_node *b) {
  if (a->op != b->op || a->input_count != b->input_count || a->output_count != b->output_count) {
    return false;
  }
  for (int i = 0; i < a->input_count; i++) {
    if (!same_value(a->inputs[i], b->inputs[i])) return false;
  }
  return kiln_attr_all_equal(a, b);
}

static uint64_t hash_word(uint64_t word, uint64_t seed) {
  return kiln_hash(&word, sizeof word, seed);
}

static uint64_t hash_dims(const kiln_dim *dims, size_t count, uint64_t hash) {
  for (size_t i = 0; i < count; i++) {
    hash = hash_word(dims[i].expr ? (uintptr_t)dims[i].expr : (uint64_t)dims[i].value, hash);
  }
  return hash;
}

static uint64_t hash_attr(const kiln_attr *attr) {
  const uint64_t hash = kiln_hash(attr->name, strlen(attr->name), 0);
  switch (attr->kind) {
    case KILN_ATTR_INT:
      return hash_word((uint64_t)attr->integer, hash);
    case KILN_ATTR_INTS:
      return kiln_hash(attr->ints, attr->count * sizeof *attr->ints, hash);
    case KILN_ATTR_DIMS:
      return hash_dims(attr->dims, attr->count, hash);
    default:
      return hash;
  }
}

static uint64_t hash_node(const kiln_node *node) {
  uint64_t hash = hash_word((uintptr_t)node->op, 0);
  for (size_t i = 0; i < node->attr_count; i++) hash += hash_attr(&node->attrs[i]);
  for (int i = 0; i < node->input_count; i++) {
    const kiln_value *input = node->inputs[i];
    const size_t bytes = compared_bytes(input);
    hash = bytes ? kiln_hash(input->fact.data, bytes, hash) : hash_word((uintptr_t)input, hash);
  }
  return hash;
}

static bool merge_twins(kiln_rewriter *rw, kiln_node *node) {
  const uint64_t hash = hash_node(node);
  const kiln_node *twin = kiln_map_get(&rw->memo, &hash, sizeof hash);
  if (!twin || !twin->graph || twin == node || !same_node(twin, node)) {
    const void *key = kiln_arena_copy(rw->graph->arena, &hash, sizeof hash);
    kiln_map_put(&rw->memo, key, sizeof hash, node);
    return false;
  }
  for (int i = 0; i < node->output_count; i++) kiln_replace(rw, node->outputs[i], twin->outputs[i]);
  return true;
}

const kiln_rule kiln_merge_rules[] = {
    {"merge twins", NULL, merge_twins},
    {0},
};
