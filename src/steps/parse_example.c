/* ParseExample. Strings are views of the examples. */
#include <string.h>

#include "ops/batch.h"
#include "ops/items.h"
#include "ops/math/types.h"
#include "ops/origin.h"
#include "ops/tensor/rule.h"
#include "steps/example.h"
#include "steps/list.h"

enum { EXAMPLES, NAMES, FIRST_DEFAULT };

/* The features of fixed size come first. */
typedef struct schema {
  const kiln_node *node;
  const int64_t *types, *sizes;
  size_t count, fixed;
  const kiln_string *names;
  const kiln_key_index *index;
} schema;

static schema schema_of(const kiln_node *node) {
  schema s = {node, .names = node->inputs[NAMES]->fact.data};
  s.types = kiln_attr_ints(node, "types", &s.count);
  s.sizes = kiln_attr_ints(node, "sizes", &s.fixed);
  return s;
}

/* A ragged feature's values follow its splits. */
static size_t output_of(const schema *s, size_t feature) {
  return feature < s->fixed ? feature : 2 * feature - s->fixed + 1;
}

/* ---- One pass over the examples ---- */

typedef struct pass {
  schema schema;
  const kiln_string *examples;
  const kiln_call *call; /* NULL to count alone */
  kiln_string *found;    /* per feature, in one example */
  size_t *totals;        /* per feature: the values so far */
} pass;

static kiln_status *read_feature(const pass *p, size_t row, size_t feature) {
  const schema *s = &p->schema;
  const kiln_type type = (kiln_type)s->types[feature];
  const bool is_fixed = feature < s->fixed;
  const kiln_view *out = p->call ? &p->call->out[output_of(s, feature)] : NULL;
  const size_t first = is_fixed ? row * (size_t)s->sizes[feature] : p->totals[feature];
  const size_t room = !out       ? 0
                      : is_fixed ? (size_t)s->sizes[feature]
                                 : (size_t)out->shape[0] - first;
  char *to = out ? (char *)out->data + first * kiln_type_size(type) : NULL;
  kiln_feature got;
  if (!kiln_feature_read(p->found[feature], type, to, room, &got))
    return kiln_invalid("its list is damaged");
  if (got.type != KILN_UNDEFINED && got.type != type)
    return kiln_invalid("it has type %s; expected %s", kiln_type_name(got.type),
                        kiln_type_name(type));
  if (!is_fixed) {
    p->totals[feature] += out ? KILN_MIN(got.count, room) : got.count;
    if (out) ((int64_t *)out[-1].data)[row + 1] = (int64_t)p->totals[feature];
    return NULL;
  }
  if (got.type != KILN_UNDEFINED)
    return got.count == room ? NULL
                             : kiln_invalid("it has %zu values; expected %zu", got.count, room);
  const kiln_view *fallback = &p->call->in[FIRST_DEFAULT + feature];
  if (!kiln_view_count(fallback)) return kiln_invalid("it is missing, and has no default");
  if (to) memcpy(to, fallback->data, kiln_view_bytes(fallback));
  return NULL;
}

static kiln_status *read_examples(const pass *p, kiln_range rows) {
  const schema *s = &p->schema;
  for (size_t row = rows.begin; row < rows.end; row++) {
    memset(p->found, 0, s->count * sizeof *p->found);
    if (!kiln_example_find(p->examples[row], s->index, p->found))
      return kiln_invalid("string %zu is not a serialized tf.train.Example", row);
    for (size_t i = p->call ? 0 : s->fixed; i < s->count; i++)
      KILN_TRY_IN(read_feature(p, row, i), "feature '%.*s' of example %zu",
                  (int)KILN_MIN(s->names[i].size, 200), s->names[i].data, row);
  }
  return NULL;
}

/* Builds the schema's index unless it has one. `totals` may be NULL. */
static kiln_status *run_pass(pass p, kiln_range rows, const kiln_allocator *allocator) {
  const schema *s = &p.schema;
  const kiln_view names = kiln_view_of(&s->node->inputs[NAMES]->fact);
  const size_t index_bytes =
      s->index ? 0 : kiln_round_up(kiln_key_index_bytes(&names), KILN_CACHE_LINE);
  const size_t bytes = index_bytes + s->count * (sizeof *p.found + sizeof *p.totals);
  char *memory = kiln_alloc(allocator, bytes);
  if (!memory) return kiln_out_of_memory();
  if (!s->index) p.schema.index = kiln_key_index_build(&names, memory);
  p.found = (kiln_string *)(memory + index_bytes);
  if (!p.totals) p.totals = memset(p.found + s->count, 0, s->count * sizeof *p.totals);
  kiln_status *status = read_examples(&p, rows);
  kiln_free(allocator, memory, bytes);
  return kiln_blame_origin(status, s->node, EXAMPLES, KILN_ANY_COLUMN);
}

/* ---- The operator ---- */

static kiln_status *check_schema(const kiln_infer *infer, const schema *s) {
  const kiln_node *node = infer->node;
  if (!kiln_value_is_constant(node->inputs[NAMES]) || s->fixed > s->count ||
      (size_t)node->input_count != FIRST_DEFAULT + s->fixed ||
      (size_t)node->output_count != 2 * s->count - s->fixed)
    return kiln_invalid("expected constant names, and as many defaults and outputs as they need");
  KILN_TRY(kiln_expect_types(infer, NAMES, KILN_STRINGS));
  KILN_TRY(kiln_check_count(infer, infer->in[NAMES], "names", (int)s->count));
  for (size_t i = 0; i < s->count; i++) {
    if (s->types[i] != KILN_STRING && s->types[i] != KILN_FLOAT32 && s->types[i] != KILN_INT64)
      return kiln_invalid("feature %zu is not of string, float32 or int64", i);
    if (i >= s->fixed) continue;
    const kiln_fact *fallback = infer->in[FIRST_DEFAULT + i];
    const kiln_dim given =
        kiln_shape_product(infer->symbols, &fallback->shape, 0, fallback->shape.rank);
    KILN_TRY(kiln_check_same_type(fallback, "default", (kiln_type)s->types[i]));
    if (!kiln_dim_is(given, 0) && kiln_dim_conflict(given, kiln_dim_of(s->sizes[i])))
      return kiln_invalid("the default of feature %zu has shape %s; expected %" PRId64 " values", i,
                          kiln_shape_label(&fallback->shape).text, s->sizes[i]);
  }
  return NULL;
}

static kiln_status *infer_parse(const kiln_infer *infer) {
  const kiln_fact *examples = infer->in[EXAMPLES];
  const schema s = schema_of(infer->node);
  KILN_TRY(check_schema(infer, &s));
  KILN_TRY(kiln_expect_types(infer, EXAMPLES, KILN_STRINGS));
  if (examples->shape.rank != 1)
    return kiln_invalid("the examples have shape %s; expected a list",
                        kiln_shape_label(&examples->shape).text);
  const kiln_dim rows = examples->shape.dims[0];
  size_t *totals = KILN_NEW(infer->arena, size_t, s.count);
  if (examples->data && s.fixed < s.count)
    KILN_TRY(run_pass((pass){s, examples->data, .totals = totals},
                      (kiln_range){0, (size_t)rows.value}, kiln_arena_allocator(infer->arena)));
  for (size_t i = 0; i < s.count; i++) {
    kiln_fact *out = &infer->out[output_of(&s, i)];
    if (i < s.fixed) {
      *out = (kiln_fact){(kiln_type)s.types[i], {2, {rows, kiln_dim_of(s.sizes[i])}}};
      continue;
    }
    const kiln_dim count =
        examples->data ? kiln_dim_of((int64_t)totals[i]) : kiln_dim_unknown(infer->symbols);
    out[-1] = (kiln_fact){KILN_INT64, {1, {kiln_dim_add(infer->symbols, rows, kiln_dim_of(1))}}};
    *out = (kiln_fact){(kiln_type)s.types[i], {1, {count}}};
  }
  return NULL;
}

static kiln_status *parse_rows(const kiln_call *call, const void *index, kiln_range rows) {
  pass p = {schema_of(call->node), call->in[EXAMPLES].data, call};
  p.schema.index = index;
  for (size_t i = p.schema.fixed; i < p.schema.count; i++)
    *(int64_t *)call->out[output_of(&p.schema, i) - 1].data = 0;
  return run_pass(p, rows, call->allocator);
}

static kiln_status *reference(const kiln_call *call) {
  return parse_rows(call, NULL, (kiln_range){0, kiln_view_count(call->in)});
}

static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  const schema s = schema_of(planning->call.node);
  const kiln_key_index *index;
  KILN_TRY(kiln_key_index_pack(planning, NAMES, &index));
  /* Where a ragged row goes depends on all the rows before it, so one tile takes them all. */
  const double row_ns = s.fixed < s.count ? 0 : 40.0 * (double)s.count;
  kiln_plan_items(planning, step, "parse_example", parse_rows, index,
                  kiln_view_count(planning->call.in), row_ns);
  return NULL;
}

const kiln_op kiln_op_parse_example = {
    .name = "ParseExample",
    .min_inputs = 2,
    .max_inputs = KILN_VARIADIC,
    .max_outputs = KILN_VARIADIC,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"types", KILN_ATTR_INTS}, {"sizes", KILN_ATTR_INTS}),
    .infer = infer_parse,
    .reference = reference,
    .plan = plan,
    .batch = kiln_batch_images,
};
