#include <string.h>

#include "graph/equal.h"

static kiln_attr *find(const kiln_node *node, const char *name) {
  for (size_t i = 0; i < node->attr_count; i++)
    if (strcmp(node->attrs[i].name, name) == 0) return &node->attrs[i];
  return NULL;
}

const kiln_attr *kiln_attr_find(const kiln_node *node, const char *name) {
  return find(node, name);
}

static const kiln_attr *find_kind(const kiln_node *node, const char *name, kiln_attr_kind kind) {
  const kiln_attr *attr = find(node, name);
  return attr && attr->kind == kind ? attr : NULL;
}

int64_t kiln_attr_int(const kiln_node *node, const char *name, int64_t fallback) {
  const kiln_attr *attr = find_kind(node, name, KILN_ATTR_INT);
  return attr ? attr->integer : fallback;
}

float kiln_attr_float(const kiln_node *node, const char *name, float fallback) {
  const kiln_attr *attr = find_kind(node, name, KILN_ATTR_FLOAT);
  return attr ? attr->real : fallback;
}

const char *kiln_attr_string(const kiln_node *node, const char *name, const char *fallback) {
  const kiln_attr *attr = find_kind(node, name, KILN_ATTR_STRING);
  return attr ? attr->string : fallback;
}

const int64_t *kiln_attr_ints(const kiln_node *node, const char *name, size_t *count) {
  const kiln_attr *attr = find_kind(node, name, KILN_ATTR_INTS);
  *count = attr ? attr->count : 0;
  return attr ? attr->ints : NULL;
}

/* Of a tensor attribute, which is dense and of known shape. */
static size_t tensor_bytes(const kiln_fact *tensor) {
  size_t bytes = kiln_type_size(tensor->type);
  for (int i = 0; i < tensor->shape.rank; i++) bytes *= (size_t)tensor->shape.dims[i].value;
  return bytes;
}

static const kiln_fact *copy_tensor(kiln_arena *arena, const kiln_fact *tensor) {
  kiln_fact *copy = kiln_arena_copy(arena, tensor, sizeof *tensor);
  copy->symbolic = NULL;
  if (!tensor->data) return copy;
  const size_t bytes = tensor_bytes(tensor);
  void *data = kiln_arena_copy(arena, tensor->data, bytes);
  copy->data = data;
  if (tensor->type == KILN_STRING) {
    kiln_string *strings = data;
    for (size_t i = 0; i < bytes / sizeof *strings; i++)
      strings[i].data = kiln_arena_copy(arena, strings[i].data, strings[i].size);
  }
  return copy;
}

void kiln_attr_set(kiln_node *node, const kiln_attr *attr) {
  kiln_arena *arena = node->graph->arena;
  kiln_attr copy = *attr;
  copy.name = kiln_arena_copy(arena, attr->name, strlen(attr->name) + 1);
  switch (attr->kind) {
    case KILN_ATTR_STRING:
      copy.string = kiln_arena_copy(arena, attr->string, strlen(attr->string) + 1);
      break;
    case KILN_ATTR_INTS:
      copy.ints = kiln_arena_copy(arena, attr->ints, attr->count * sizeof(int64_t));
      break;
    case KILN_ATTR_FLOATS:
      copy.floats = kiln_arena_copy(arena, attr->floats, attr->count * sizeof(float));
      break;
    case KILN_ATTR_DIMS:
      copy.dims = kiln_arena_copy(arena, attr->dims, attr->count * sizeof(kiln_dim));
      break;
    case KILN_ATTR_TENSOR:
      copy.tensor = copy_tensor(arena, attr->tensor);
      break;
    default:
      break;
  }
  kiln_attr *old = find(node, copy.name);
  if (old)
    *old = copy;
  else
    KILN_APPEND(arena, node->attrs, node->attr_count, copy);
}

void kiln_attr_set_int(kiln_node *node, const char *name, int64_t value) {
  kiln_attr_set(node, &(kiln_attr){.name = name, .kind = KILN_ATTR_INT, .integer = value});
}

void kiln_attr_set_float(kiln_node *node, const char *name, float value) {
  kiln_attr_set(node, &(kiln_attr){.name = name, .kind = KILN_ATTR_FLOAT, .real = value});
}

void kiln_attr_set_string(kiln_node *node, const char *name, const char *value) {
  kiln_attr_set(node, &(kiln_attr){.name = name, .kind = KILN_ATTR_STRING, .string = value});
}

void kiln_attr_set_ints(kiln_node *node, const char *name, const int64_t *values, size_t count) {
  kiln_attr_set(node,
                &(kiln_attr){.name = name, .kind = KILN_ATTR_INTS, .count = count, .ints = values});
}

void kiln_attr_remove(kiln_node *node, const char *name) {
  kiln_attr *attr = find(node, name);
  if (attr) *attr = node->attrs[--node->attr_count];
}

void kiln_attr_copy_all(kiln_node *to, const kiln_node *from) {
  for (size_t i = 0; i < from->attr_count; i++) kiln_attr_set(to, &from->attrs[i]);
}

/* Bit for bit, so that NaN equals itself and the two zeros differ. */
static bool same_bytes(const void *a, const void *b, size_t bytes) {
  return memcmp(a, b, bytes) == 0;
}

static bool equal(const kiln_attr *a, const kiln_attr *b) {
  if (a->kind != b->kind) return false;
  switch (a->kind) {
    case KILN_ATTR_INT:
      return a->integer == b->integer;
    case KILN_ATTR_FLOAT:
      return same_bytes(&a->real, &b->real, sizeof(float));
    case KILN_ATTR_STRING:
      return strcmp(a->string, b->string) == 0;
    case KILN_ATTR_INTS:
      return a->count == b->count && same_bytes(a->ints, b->ints, a->count * sizeof(int64_t));
    case KILN_ATTR_FLOATS:
      return a->count == b->count && same_bytes(a->floats, b->floats, a->count * sizeof(float));
    case KILN_ATTR_DIMS:
      if (a->count != b->count) return false;
      for (size_t i = 0; i < a->count; i++)
        if (!kiln_dim_equal(a->dims[i], b->dims[i])) return false;
      return true;
    case KILN_ATTR_TENSOR:
      return a->tensor->type == b->tensor->type && a->tensor->data && b->tensor->data &&
             kiln_shape_equal(&a->tensor->shape, &b->tensor->shape) &&
             same_bytes(a->tensor->data, b->tensor->data, tensor_bytes(a->tensor));
    case KILN_ATTR_GRAPH:
      return kiln_graph_equal(a->graph, b->graph);
  }
  return false;
}

bool kiln_attr_all_equal(const kiln_node *a, const kiln_node *b) {
  if (a->attr_count != b->attr_count) return false;
  for (size_t i = 0; i < a->attr_count; i++) {
    const kiln_attr *other = find(b, a->attrs[i].name);
    if (!other || !equal(&a->attrs[i], other)) return false;
  }
  return true;
}
