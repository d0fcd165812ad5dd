/* Pack and Unpack. A group of codes is one number in their radix, and a line of words holds such
 * numbers from its lowest bit on. */
#include <string.h>

#include "ops/batch.h"
#include "ops/math/lines.h"
#include "ops/registry.h"
#include "ops/step.h"
#include "ops/tensor/rule.h"

typedef struct coding {
  uint64_t radix;
  size_t group, width; /* codes and bits per number */
} coding;

static kiln_status *read_coding(const kiln_node *node, coding *out) {
  const int64_t bits = kiln_attr_int(node, "bits", 0);
  int64_t radix = kiln_attr_int(node, "radix", 0), group = kiln_attr_int(node, "group_size", 0);
  *out = (coding){2, 1, 1};
  if (bits >= 1 && bits <= 8 && !radix && !group) {
    radix = INT64_C(1) << bits;
    group = 1;
  } else if (bits || radix < 2 || radix > 256 || group < 1) {
    return kiln_invalid("expected 'bits' of 1 to 8, or else 'radix' of 2 to 256 and 'group_size'");
  }
  int64_t numbers = 1;
  for (int64_t i = 0; i < group; i++)
    if (__builtin_mul_overflow(numbers, radix, &numbers))
      return kiln_invalid("'radix' to the power of 'group_size' does not fit in int64");
  *out = (coding){(uint64_t)radix, (size_t)group,
                  (size_t)(64 - __builtin_clzll((uint64_t)numbers - 1))};
  return NULL;
}

static kiln_status *pack_infer(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[0];
  const bool packs = infer->node->op == &kiln_op_pack;
  const int64_t word = packs ? kiln_attr_int(infer->node, "output_type", KILN_UINT8) : x->type;
  coding c;
  int axis;
  KILN_TRY(read_coding(infer->node, &c));
  KILN_TRY(kiln_read_axis(infer->node, -1, x->shape.rank, &axis));
  if (word != KILN_UINT8 && word != KILN_UINT32)
    return kiln_invalid("the packed words must be uint8 or uint32");
  kiln_symbols *s = infer->symbols;
  kiln_dim codes = x->shape.dims[axis];
  KILN_TRY(packs ? kiln_check_same_type(x, "X", KILN_UINT8)
                 : kiln_check_index_type(infer->in[1], "count"));
  if (!packs) KILN_TRY(kiln_check_count(infer, infer->in[1], "count", 1));
  if (!packs && kiln_fact_dims(infer->in[1], &codes, 1) != 1) codes = kiln_dim_unknown(s);
  const kiln_dim bits = kiln_dim_mul(s, kiln_dim_div_up(s, codes, kiln_dim_of((int64_t)c.group)),
                                     kiln_dim_of((int64_t)c.width));
  const kiln_dim words = kiln_dim_div_up(s, bits, kiln_dim_of(word == KILN_UINT8 ? 8 : 32));
  if (!packs && kiln_dim_conflict(words, x->shape.dims[axis]))
    return kiln_invalid("the input is %s; expected %s words on axis %d",
                        kiln_shape_label(&x->shape).text, kiln_dim_label(words).text, axis);
  infer->out[0] = (kiln_fact){packs ? (kiln_type)word : KILN_UINT8, x->shape};
  infer->out[0].shape.dims[axis] = packs ? words : codes;
  return NULL;
}

typedef struct line {
  const kiln_view *view;
  kiln_lines all;
  size_t index;
} line;

static uint64_t get(const line *l, size_t i) {
  return (uint64_t)kiln_load_integer(l->view->type, l->view->data,
                                     kiln_line_element(l->all, l->index, i));
}

static void put(const line *l, size_t i, uint64_t value) {
  kiln_store_integer(l->view->type, l->view->data, kiln_line_element(l->all, l->index, i),
                     (int64_t)value);
}

static void pack_group(coding c, const line *codes, kiln_range group, const line *words) {
  const size_t word_bits = 8 * kiln_type_size(words->view->type);
  uint64_t number = 0;
  for (size_t i = group.end; i-- > group.begin;)
    number = number * c.radix + get(codes, i) % c.radix;
  for (size_t bit = group.begin / c.group * c.width; number;) {
    const size_t shift = bit % word_bits;
    put(words, bit / word_bits, get(words, bit / word_bits) | number << shift);
    number >>= word_bits - shift;
    bit += word_bits - shift;
  }
}

static void unpack_group(coding c, const line *codes, kiln_range group, const line *words) {
  const size_t word_bits = 8 * kiln_type_size(words->view->type);
  const size_t first = group.begin / c.group * c.width;
  uint64_t number = 0;
  for (size_t bit = first; bit < first + c.width; bit += word_bits - bit % word_bits)
    number |= get(words, bit / word_bits) >> bit % word_bits << (bit - first);
  number &= (UINT64_C(1) << c.width) - 1;
  for (size_t i = group.begin; i < group.end; i++, number /= c.radix)
    put(codes, i, number % c.radix);
}

static kiln_status *pack_reference(const kiln_call *call) {
  const bool packs = call->node->op == &kiln_op_pack;
  const int64_t axis = kiln_attr_int(call->node, "axis", -1);
  coding c;
  KILN_TRY(read_coding(call->node, &c));
  line in = {call->in, kiln_lines_along(call->in, axis)};
  line out = {call->out, kiln_lines_along(call->out, axis)};
  const line *codes = packs ? &in : &out, *words = packs ? &out : &in;
  memset(call->out->data, 0, kiln_view_bytes(call->out));
  for (; in.index < kiln_lines_count(in.all); out.index = ++in.index)
    for (size_t i = 0; i < codes->all.length; i += c.group)
      (packs ? pack_group : unpack_group)(
          c, codes, (kiln_range){i, KILN_MIN(i + c.group, codes->all.length)}, words);
  return NULL;
}

/* Codes that divide bytes evenly, as the weights of quantized models do. */
static kiln_status *unpack_tile(const kiln_tile *tile) {
  const kiln_view *x = tile->call->in, *y = tile->call->out;
  const unsigned bits = *(const unsigned *)tile->params;
  const size_t columns = kiln_view_columns(y);
  const kiln_range rows = kiln_tile_range(tile, kiln_view_rows(y));
  for (size_t row = rows.begin; row < rows.end; row++) {
    const uint8_t *bytes = (const uint8_t *)x->data + row * x->pitch;
    uint8_t *codes = (uint8_t *)y->data + row * y->pitch;
    for (size_t i = 0, bit = 0; i < columns; i++, bit += bits)
      codes[i] = (uint8_t)(bytes[bit / 8] >> bit % 8 & ((1u << bits) - 1));
  }
  return NULL;
}

static kiln_status *unpack_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const unsigned bits = (unsigned)kiln_attr_int(call->node, "bits", 0);
  const int rank = call->in[0].rank;
  if (!bits || 8 % bits || call->in[0].type != KILN_UINT8 ||
      kiln_accepted_axis(call->node, -1, rank) != rank - 1) {
    step->reason = "only codes that divide bytes along the last axis have a tuned kernel";
    return NULL;
  }
  step->kernel = "unpack";
  step->params = kiln_arena_copy(planning->arena, &bits, sizeof bits);
  step->phases[0] =
      (kiln_phase){unpack_tile, kiln_tile_count(planning, kiln_view_rows(call->out),
                                                0.5 * (double)kiln_view_count(call->out))};
  return NULL;
}

#define CODING_ATTRS                                                                  \
  {"bits", KILN_ATTR_INT}, {"radix", KILN_ATTR_INT}, {"group_size", KILN_ATTR_INT}, { \
    "axis", KILN_ATTR_INT                                                             \
  }

const kiln_op kiln_op_pack = {
    .name = "Pack",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = KILN_ATTRS(CODING_ATTRS, {"output_type", KILN_ATTR_INT}),
    .infer = pack_infer,
    .reference = pack_reference,
    .batch = kiln_batch_lines,
};

const kiln_op kiln_op_unpack = {
    .name = "Unpack",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = KILN_ATTRS(CODING_ATTRS),
    .infer = pack_infer,
    .reference = pack_reference,
    .plan = unpack_plan,
    .batch = kiln_batch_lines,
};
