/* LinearAttention. Each head's state is a matrix that every token decays, corrects and reads. */
#include <math.h>
#include <string.h>

#include "kernels/gemm.h"
#include "kernels/spatial.h"
#include "ops/batch.h"
#include "ops/registry.h"
#include "ops/step.h"
#include "ops/tensor/rule.h"

enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };

typedef struct heads {
  int64_t query, key, value, output;
} heads;

static heads heads_of(const kiln_node *node) {
  heads h = {kiln_attr_int(node, "q_num_heads", 0), kiln_attr_int(node, "kv_num_heads", 0),
             kiln_attr_int(node, "v_num_heads", 0)};
  if (!h.value) h.value = h.key;
  h.output = KILN_MAX(h.query, h.value);
  return h;
}

static kiln_status *check_settings(const kiln_node *node, heads h) {
  static const char *const rules[] = {"gated_delta", "delta", "gated", "linear", NULL};
  int rule;
  KILN_TRY(kiln_read_choice(node, "update_rule", rules, &rule));
  const bool gated = kiln_node_input(node, DECAY), delta = kiln_node_input(node, BETA);
  if (rule != 2 * !delta + !gated)
    return kiln_invalid(
        "'decay' goes with the gated rules and 'beta' with the delta rules, but "
        "'update_rule' is '%s'",
        rules[rule]);
  if (h.query < 1 || h.key < 1 || h.value < 1 || h.query % h.key || h.value % h.key ||
      (h.query != h.key && h.value != h.key))
    return kiln_invalid(
        "there are %" PRId64 " query, %" PRId64 " key and %" PRId64
        " value heads; expected the first or the last to be a multiple of the others",
        h.query, h.key, h.value);
  return NULL;
}

static kiln_status *linear_attention_infer(const kiln_infer *infer) {
  static const char *const names[] = {"query", "key", "value", "past_state", "decay", "beta"};
  const kiln_fact *const *in = infer->in;
  const heads h = heads_of(infer->node);
  KILN_TRY(check_settings(infer->node, h));
  for (int i = 0; i < infer->node->input_count; i++) {
    if (i >= PAST && !in[i]) continue;
    KILN_TRY(kiln_check_same_type(in[i], names[i], KILN_FLOAT32));
    if (i != PAST && in[i]->shape.rank != 3)
      return kiln_invalid("'%s' has rank %d; expected 3", names[i], in[i]->shape.rank);
  }
  kiln_symbols *s = infer->symbols;
  const kiln_dim batch = in[QUERY]->shape.dims[0], steps = in[QUERY]->shape.dims[1];
  const kiln_dim states = kiln_dim_of(h.value);
  const kiln_dim rows = kiln_dim_div(s, in[KEY]->shape.dims[2], kiln_dim_of(h.key));
  const kiln_dim columns = kiln_dim_div(s, in[VALUE]->shape.dims[2], states);
  if (kiln_dim_is(rows, 0) || kiln_dim_is(columns, 0)) return kiln_invalid("a head is empty");
  const kiln_shape state = {4, {batch, states, rows, columns}};
  const kiln_dim widths[][2] = {
      [QUERY] = {kiln_dim_mul(s, rows, kiln_dim_of(h.query))},
      [KEY] = {kiln_dim_mul(s, rows, kiln_dim_of(h.key))},
      [VALUE] = {kiln_dim_mul(s, columns, states)},
      [DECAY] = {states, kiln_dim_mul(s, rows, states)},
      [BETA] = {states, kiln_dim_of(1)},
  };
  for (int i = 0; i < infer->node->input_count; i++) {
    if (!in[i]) continue;
    const bool other = i > PAST && kiln_dim_conflict(in[i]->shape.dims[2], widths[i][0]);
    KILN_TRY(kiln_check_shape(
        in[i], names[i], i == PAST ? &state : &(kiln_shape){3, {batch, steps, widths[i][other]}}));
  }
  const kiln_shape shapes[] = {{3, {batch, steps, kiln_dim_mul(s, columns, kiln_dim_of(h.output))}},
                               state,
                               {5, {batch, steps, states, rows, columns}}};
  for (int i = 0; i < infer->node->output_count; i++)
    infer->out[i] = (kiln_fact){KILN_FLOAT32, shapes[i]};
  return NULL;
}

/* One state head of one item of the batch. */
typedef struct head {
  const kiln_call *call;
  heads counts;
  size_t rows, columns, index;
  float scale;
  const kiln_kernels *kernels; /* NULL in the reference */
  size_t *places;              /* 0, 1, ... for each row */
  float *state, *update;
} head;

/* Where part `index` of `parts` starts, in the row that an input has for `token`. */
static const float *part_of(const head *h, int input, size_t token, size_t index, int64_t parts) {
  const kiln_view *view = &h->call->in[input];
  const size_t width = kiln_view_columns(view);
  return (const float *)view->data + token * width + index * (width / (size_t)parts);
}

/* y = weights' state */
static void read_state(const head *h, float *y, const float *weights) {
  if (h->kernels) {
    h->kernels->spatial->blend(
        &(kiln_blend_run){1, h->columns, h->rows, h->places, weights, h->state, h->columns, y});
    return;
  }
  memset(y, 0, h->columns * sizeof *y);
  for (size_t i = 0; i < h->rows * h->columns; i++)
    y[i % h->columns] += weights[i / h->columns] * h->state[i];
}

static void scale_floats(const head *h, float *x, size_t count, float factor) {
  if (h->kernels)
    h->kernels->math->binary(KILN_BINARY_MUL, 1, count, &(kiln_operand){x},
                             &(kiln_operand){&factor, .repeats = true}, x, 0);
  for (size_t i = 0; !h->kernels && i < count; i++) x[i] *= factor;
}

/* state += key update'. One row that is padded with zeros is a packed matrix. */
static void add_update(const head *h, const float *key) {
  const kiln_gemm gemm = {1, key, 1, .b = h->update,
                          .output = {h->state, h->columns, NULL, h->state, h->columns}};
  if (h->kernels)
    kiln_gemm_block(h->kernels, &gemm, (kiln_range){0, h->rows}, (kiln_range){0, h->columns}, NULL);
  for (size_t i = 0; !h->kernels && i < h->rows * h->columns; i++)
    h->state[i] += key[i / h->columns] * h->update[i % h->columns];
}

static void take_token(const head *h, size_t token) {
  const heads n = h->counts;
  const size_t per_key = (size_t)(n.value / n.key), readers = (size_t)(n.output / n.value);
  if (kiln_call_input(h->call, DECAY)) {
    const float *decay = part_of(h, DECAY, token, h->index, n.value);
    const size_t parts = (size_t)(h->call->in[DECAY].shape[2] / n.value);
    const size_t count = h->rows * h->columns / parts;
    for (size_t i = 0; i < parts; i++) scale_floats(h, h->state + i * count, count, expf(decay[i]));
  }
  const float *key = part_of(h, KEY, token, h->index / per_key, n.key);
  const float *value = part_of(h, VALUE, token, h->index, n.value);
  if (kiln_call_input(h->call, BETA)) {
    const float rate = *part_of(h, BETA, token, h->index, n.value);
    read_state(h, h->update, key);
    for (size_t j = 0; j < h->columns; j++) h->update[j] = rate * (value[j] - h->update[j]);
  } else {
    memcpy(h->update, value, h->columns * sizeof *value);
  }
  add_update(h, key);
  for (size_t reader = h->index * readers; reader < (h->index + 1) * readers; reader++) {
    float *y = (float *)h->call->out->data + (token * (size_t)n.output + reader) * h->columns;
    read_state(h, y, part_of(h, QUERY, token, reader / per_key, n.query));
    scale_floats(h, y, h->columns, h->scale);
  }
}

static head head_of(const kiln_call *call) {
  const heads n = heads_of(call->node);
  head h = {call, n, (size_t)(call->in[KEY].shape[2] / n.key),
            (size_t)(call->in[VALUE].shape[2] / n.value),
            .scale = kiln_attr_float(call->node, "scale", 0)};
  if (h.scale == 0) h.scale = 1 / sqrtf((float)h.rows);
  return h;
}

/* For the state, the update and its padding, and the places. */
static size_t room_bytes(const head *h) {
  return kiln_round_up((h->rows + 1) * h->columns * sizeof(float) + KILN_CACHE_LINE,
                       KILN_CACHE_LINE) +
         h->rows * sizeof(size_t);
}

static size_t head_count(const kiln_call *call) {
  return (size_t)(call->in->shape[0] * heads_of(call->node).value);
}

static void run_heads(const kiln_call *call, const kiln_kernels *kernels, kiln_range range,
                      float *room) {
  head h = head_of(call);
  const heads n = h.counts;
  const size_t count = h.rows * h.columns, steps = (size_t)call->in->shape[1];
  const kiln_view *past = kiln_call_input(call, PAST);
  memset(room, 0, room_bytes(&h));
  h.kernels = kernels;
  h.state = room;
  h.update = room + count;
  h.places = (size_t *)((char *)room + room_bytes(&h)) - h.rows;
  for (size_t i = 0; i < h.rows; i++) h.places[i] = i;
  for (size_t i = range.begin; i < range.end; i++) {
    const size_t item = i / (size_t)n.value;
    h.index = i % (size_t)n.value;
    for (size_t j = 0; j < count; j++)
      room[j] = past ? ((const float *)past->data)[i * count + j] : 0;
    for (size_t token = item * steps; token < (item + 1) * steps; token++) {
      take_token(&h, token);
      if (call->node->output_count > 2)
        memcpy((float *)call->out[2].data + (token * (size_t)n.value + h.index) * count, room,
               count * sizeof *room);
    }
    if (call->node->output_count > 1)
      memcpy((float *)call->out[1].data + i * count, room, count * sizeof *room);
  }
}

static kiln_status *linear_attention_reference(const kiln_call *call) {
  const head h = head_of(call);
  const size_t bytes = room_bytes(&h);
  float *room = kiln_alloc(call->allocator, bytes);
  if (!room) return kiln_out_of_memory();
  run_heads(call, NULL, (kiln_range){0, head_count(call)}, room);
  kiln_free(call->allocator, room, bytes);
  return NULL;
}

static kiln_status *linear_attention_tile(const kiln_tile *tile) {
  run_heads(tile->call, tile->kernels, kiln_tile_range(tile, head_count(tile->call)),
            tile->scratch);
  return NULL;
}

static kiln_status *linear_attention_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const head h = head_of(call);
  step->multiply_adds = 3 * head_count(call) * (size_t)call->in->shape[1] * h.rows * h.columns;
  step->kernel = "linear_attention";
  step->scratch_bytes = room_bytes(&h);
  step->phases[0] =
      (kiln_phase){linear_attention_tile,
                   kiln_tile_count(planning, head_count(call), 0.1 * (double)step->multiply_adds)};
  return NULL;
}

static bool linear_attention_batch(const kiln_batching *b) {
  for (int i = 0; i < b->node->input_count; i++)
    if (!kiln_batch_along(b, i, 0)) return false;
  return b->axis == 0;
}

const kiln_op kiln_op_linear_recurrence = {
    .name = "LinearRecurrence",
    .min_inputs = 3,
    .max_inputs = 6,
    .max_outputs = 3,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS(KILN_LINEAR_ATTENTION_ATTRS),
    .infer = linear_attention_infer,
    .reference = linear_attention_reference,
    .plan = linear_attention_plan,
    .batch = linear_attention_batch,
};
