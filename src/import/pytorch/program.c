#include "import/pytorch/program.h"

#include <inttypes.h>

#include "import/pytorch/tensor.h"

enum { COST_OF_VALUE = 2 };

pt_program kiln_pt_program(kiln_import *import, kiln_graph *graph) {
  return (pt_program){.op = kiln_lowering_of(import, graph, "", ""),
                      .arena = import->scratch,
                      .operators.arena = import->scratch,
                      .missing.by_name.arena = import->scratch,
                      .scope = ""};
}

kiln_status *kiln_pt_finish(pt_program *p) {
  kiln_status *status = p->op.status, *missing = kiln_missing_report(&p->missing);
  p->op.status = NULL;
  if (!missing) return status;
  kiln_status_free(status);
  return missing;
}

pt_value *kiln_pt_fail(pt_program *p, kiln_status *status) {
  if (*p->op.type)
    kiln_failed(&p->op, status);
  else if (p->op.status)
    kiln_status_free(status);
  else
    p->op.status = status;
  return kiln_pt_new(p, PT_UNKNOWN);
}

bool kiln_pt_spend(pt_program *p, size_t count) {
  size_t cost;
  if (!kiln_size_mul(count, COST_OF_VALUE, &cost)) cost = SIZE_MAX;
  if (!pt_failed(p)) p->op.status = kiln_import_spend(p->op.import, cost);
  return !pt_failed(p);
}

bool kiln_pt_may_change(pt_program *p, size_t born) {
  if (born < p->barrier && !pt_failed(p)) {
    p->interfered = true;
    kiln_pt_fail(p, kiln_unsupported("it changes a tensor, list or object from outside in place"));
  }
  return !pt_failed(p);
}

/* ---- Values ---- */

pt_value *kiln_pt_new(pt_program *p, pt_kind kind) {
  pt_value *value = KILN_NEW(p->arena, pt_value, 1);
  value->kind = kind;
  value->born = p->clock++;
  return value;
}

pt_value *kiln_pt_int(pt_program *p, int64_t integer) {
  pt_value *value = kiln_pt_new(p, PT_INT);
  value->integer = integer;
  value->real = (double)integer;
  return value;
}

pt_value *kiln_pt_bool(pt_program *p, bool truth) {
  pt_value *value = kiln_pt_int(p, truth);
  value->kind = PT_BOOL;
  return value;
}

pt_value *kiln_pt_float(pt_program *p, double real) {
  pt_value *value = kiln_pt_new(p, PT_FLOAT);
  value->real = real;
  return value;
}

pt_value *kiln_pt_text(pt_program *p, pt_kind kind, const char *text) {
  pt_value *value = kiln_pt_new(p, kind);
  value->text = text;
  return value;
}

static kiln_type type_of_number(pt_kind kind) {
  return kind == PT_BOOL ? KILN_BOOL : kind == PT_INT ? KILN_INT64 : KILN_FLOAT64;
}

pt_value *kiln_pt_number(pt_program *p, kiln_value *value) {
  const kiln_type type = value->fact.type;
  const pt_kind kind = type == KILN_BOOL ? PT_BOOL : kiln_type_is_float(type) ? PT_FLOAT : PT_INT;
  if (value->fact.shape.rank != 0) value = kiln_build_reshape(&p->op, value, NULL, 0);
  value = kiln_build_cast(&p->op, value, type_of_number(kind));
  if (pt_failed(p)) return kiln_pt_new(p, PT_UNKNOWN);
  pt_value *number = kiln_pt_new(p, kind);
  if (!kiln_value_is_constant(value))
    number->computed = value;
  else if (kiln_fact_scalar(&value->fact, &number->real) && kind != PT_FLOAT)
    number->integer = kiln_load_integer(value->fact.type, value->fact.data, 0);
  return number;
}

pt_value *kiln_pt_sequence(pt_program *p, pt_kind kind, pt_value *const *items, size_t count) {
  pt_value *list = kiln_pt_new(p, kind);
  for (size_t i = 0; i < count; i++) kiln_pt_append(p, list, items[i]);
  return list;
}

const char *kiln_pt_kind_name(const pt_value *value) {
  static const char *const names[] = {
      "None",    "a bool", "an int",    "a float",    "a string",       "a tensor",        "a list",
      "a tuple", "a dict", "an object", "a function", "an unset value", "an unknown value"};
  return value->kind == PT_OBJECT ? value->text : names[value->kind];
}

void kiln_pt_append(pt_program *p, pt_value *list, pt_value *item) {
  KILN_APPEND(p->arena, list->items, list->count, item);
}

/* Keys other than strings get a first byte that UTF-8 never has. */
static const char *key_text(pt_program *p, const pt_value *key) {
  if (key->kind == PT_STRING) return kiln_pt_spend(p, kiln_name_cost(key->text)) ? key->text : "";
  if (key->computed) kiln_pt_fail(p, kiln_unsupported("a dict's key must be known at load"));
  if (key->kind == PT_FLOAT) return kiln_arena_printf(p->arena, "\xff%a", key->real);
  if (pt_is_number(key)) return kiln_arena_printf(p->arena, "\xff%" PRId64, key->integer);
  return kiln_arena_printf(p->arena, "\xfe%p", (const void *)key);
}

pt_value *kiln_pt_member(const pt_value *dict, const char *key) {
  const size_t *position = dict->index ? kiln_name_get(dict->index, key) : NULL;
  return position ? dict->items[*position] : NULL;
}

pt_value *kiln_pt_get(pt_program *p, const pt_value *dict, const pt_value *key) {
  return kiln_pt_member(dict, key_text(p, key));
}

void kiln_pt_put(pt_program *p, pt_value *dict, pt_value *key, pt_value *item) {
  if (!dict->index)
    dict->index = kiln_arena_copy(p->arena, &(kiln_map){p->arena}, sizeof(kiln_map));
  const char *text = key_text(p, key);
  const size_t *position = kiln_name_get(dict->index, text);
  size_t count = dict->count;
  if (position) {
    dict->items[*position] = item;
    return;
  }
  kiln_name_put(dict->index, text, kiln_arena_copy(p->arena, &count, sizeof count));
  KILN_APPEND(p->arena, dict->keys, count, key);
  kiln_pt_append(p, dict, item);
}

static kiln_value *scalar_of(pt_program *p, const pt_value *number, kiln_type type) {
  if (number->kind == PT_FLOAT || !kiln_type_is_integer(type))
    return kiln_graph_add_scalar(p->op.graph, type,
                                 type == KILN_BOOL ? number->real != 0 : number->real);
  kiln_value *value; /* a double would round a large integer */
  void *data;
  if (kiln_failed(&p->op,
                  kiln_graph_new_constant(p->op.graph, type, &(kiln_shape){0}, &value, &data)))
    return &p->op.placeholder;
  kiln_store_integer(type, data, 0, number->integer);
  return value;
}

kiln_value *kiln_pt_read(pt_program *p, const pt_value *value) {
  if (value->kind == PT_TENSOR) return kiln_pt_tensor_value(p, value->tensor);
  if (value->computed) return value->computed;
  if (pt_is_number(value)) return scalar_of(p, value, type_of_number(value->kind));
  kiln_pt_fail(p, kiln_invalid("expected a tensor or a number, not %s", kiln_pt_kind_name(value)));
  return &p->op.placeholder;
}

kiln_value *kiln_pt_read_as(pt_program *p, const pt_value *value, kiln_type type) {
  if (pt_failed(p)) return &p->op.placeholder;
  if (pt_is_number(value) && !value->computed) return scalar_of(p, value, type);
  return kiln_build_cast(&p->op, kiln_pt_read(p, value), type);
}

/* ---- Element types ---- */

static const kiln_type types[] = {
    KILN_UINT8,           KILN_INT8,          KILN_INT16,
    KILN_INT32,           KILN_INT64,         KILN_FLOAT16,
    KILN_FLOAT32,         KILN_FLOAT64,       [11] = KILN_BOOL,
    [15] = KILN_BFLOAT16, [27] = KILN_UINT16, [28] = KILN_UINT32,
    [29] = KILN_UINT64,
};

kiln_type kiln_pt_type(pt_program *p, int64_t dtype) {
  if (dtype >= 0 && dtype < (int64_t)KILN_COUNT(types) && types[dtype]) return types[dtype];
  kiln_pt_fail(p, kiln_unsupported("dtype %" PRId64 " is not supported: expected bool, or integers "
                                   "or real floats that are not quantized, of 8 bits or more",
                                   dtype));
  return KILN_FLOAT32;
}

int64_t kiln_pt_dtype(kiln_type type) {
  for (size_t i = 0; i < KILN_COUNT(types); i++)
    if (types[i] == type) return (int64_t)i;
  return -1;
}
