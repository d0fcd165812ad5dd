#include "kernels/attention.h"

#include <math.h>

#include "ops/batch.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/grid.h"
#include "ops/registry.h"

enum { Q, K, V, MASK };

static kiln_status *attention_infer(const kiln_infer *infer) {
  KILN_TRY(kiln_linear_infer_type(infer, false));
  const kiln_shape *q = &infer->in[Q]->shape, *k = &infer->in[K]->shape, *v = &infer->in[V]->shape;
  const int64_t heads = kiln_attr_int(infer->node, "heads", 1);
  if (q->rank != 3 || k->rank != 3 || v->rank != 3 || heads < 1 ||
      kiln_dim_conflict(q->dims[0], k->dims[0]) || kiln_dim_conflict(q->dims[0], v->dims[0]) ||
      kiln_dim_conflict(k->dims[1], v->dims[1]) || kiln_dim_conflict(q->dims[2], k->dims[2]) ||
      (kiln_dim_known(q->dims[2]) && q->dims[2].value % heads) ||
      (kiln_dim_known(v->dims[2]) && v->dims[2].value % heads))
    return kiln_invalid("queries %s, keys %s and values %s do not fit together in %lld heads",
                        kiln_shape_label(q).text, kiln_shape_label(k).text,
                        kiln_shape_label(v).text, (long long)heads);
  infer->out[0].shape = (kiln_shape){3, {q->dims[0], q->dims[1], v->dims[2]}};

  const kiln_fact *mask = kiln_infer_input(infer, MASK);
  if (!mask) return NULL;
  const kiln_shape scores = {4, {q->dims[0], kiln_dim_of(heads), q->dims[1], k->dims[1]}};
  bool fits = mask->shape.rank <= scores.rank;
  for (int back = 1; fits && back <= mask->shape.rank; back++) {
    const kiln_dim size = mask->shape.dims[mask->shape.rank - back];
    const kiln_dim whole = scores.dims[scores.rank - back];
    const bool repeats = back == scores.rank && size.value > 0 && whole.value % size.value == 0;
    fits = kiln_dim_is(size, 1) || !kiln_dim_conflict(size, whole) || repeats;
  }
  if (fits) return NULL;
  return kiln_invalid("the mask is %s, expected one that broadcasts to %s",
                      kiln_shape_label(&mask->shape).text, kiln_shape_label(&scores).text);
}

typedef struct attention_params {
  kiln_attention head; /* sizes and settings alone */
  size_t batch, heads, queries;
  size_t mask_strides[4]; /* over batch, heads, queries and keys; 0 where it is broadcast */
  size_t mask_batch;
  size_t query_parts;
} attention_params;

static attention_params params_of(const kiln_call *call) {
  const size_t heads = (size_t)kiln_attr_int(call->node, "heads", 1);
  attention_params params = {
      .head = {.keys = (size_t)call->in[K].shape[1],
               .key_depth = (size_t)call->in[K].shape[2] / heads,
               .value_depth = (size_t)call->in[V].shape[2] / heads,
               .scale = kiln_attr_float(call->node, "scale", 1),
               .nan_to_zero = kiln_attr_int(call->node, "nan_to_zero", 0) != 0},
      .batch = (size_t)call->in[Q].shape[0],
      .heads = heads,
      .queries = (size_t)call->in[Q].shape[1],
  };
  const kiln_view *mask = kiln_call_input(call, MASK);
  params.head.mask_fills = mask && kiln_attr_int(call->node, "mask_fills", 0);
  params.mask_batch = mask && mask->rank == 4 ? (size_t)mask->shape[0] : 1;
  for (int axis = 0; mask && axis < mask->rank; axis++)
    if (mask->shape[axis] != 1)
      params.mask_strides[4 - mask->rank + axis] = kiln_view_span(mask, axis + 1, mask->rank);
  return params;
}

static size_t mask_start(const attention_params *p, size_t item, size_t head) {
  return item % p->mask_batch * p->mask_strides[0] + head * p->mask_strides[1];
}

/* Element `at` of one head of a token. */
static size_t index_in(const kiln_view *view, size_t item, size_t token, size_t at) {
  return (item * (size_t)view->shape[1] + token) * view->pitch + at;
}

static double element(const kiln_view *view, size_t item, size_t token, size_t at) {
  return kiln_load_real(view->type, view->data, index_in(view, item, token, at));
}

static void attend(const kiln_call *call, const attention_params *p, size_t item, size_t head,
                   size_t query, double *weights) {
  const kiln_view *mask = kiln_call_input(call, MASK), *y = &call->out[0];
  const size_t keys = p->head.keys, key_depth = p->head.key_depth, depth = p->head.value_depth;
  const size_t *strides = p->mask_strides;
  double largest = -INFINITY, total = 0;
  for (size_t key = 0; key < keys; key++) {
    double score = 0;
    for (size_t d = head * key_depth; d < (head + 1) * key_depth; d++)
      score += element(&call->in[Q], item, query, d) * element(&call->in[K], item, key, d);
    score *= p->head.scale;
    if (mask) {
      const size_t at = mask_start(p, item, head) + query * strides[2] + key * strides[3];
      const double term = kiln_load_real(mask->type, mask->data, at);
      score = p->head.mask_fills && term <= KILN_ABSORBING_FILL ? term : score + term;
    }
    /* A large mask swallows the score in the graph that this node stands for, so it must here. */
    weights[key] = y->type == KILN_FLOAT64 ? score : (float)score;
    largest = fmax(largest, weights[key]);
  }
  for (size_t key = 0; key < keys; key++) total += weights[key] = exp(weights[key] - largest);
  for (size_t d = head * depth; d < (head + 1) * depth; d++) {
    double sum = 0;
    for (size_t key = 0; key < keys; key++) {
      const double share = p->head.nan_to_zero && isnan(total) ? 0 : weights[key] / total;
      sum += share * element(&call->in[V], item, key, d);
    }
    kiln_store_real(y->type, y->data, index_in(y, item, query, d), sum);
  }
}

static kiln_status *attention_reference(const kiln_call *call) {
  const attention_params p = params_of(call);
  const size_t bytes = p.head.keys * sizeof(double);
  double *weights = kiln_alloc(call->allocator, bytes);
  if (!weights) return kiln_out_of_memory();
  for (size_t item = 0; item < p.batch; item++)
    for (size_t head = 0; head < p.heads; head++)
      for (size_t query = 0; query < p.queries; query++)
        attend(call, &p, item, head, query, weights);
  kiln_free(call->allocator, weights, bytes);
  return NULL;
}

static float *head_of(const kiln_view *view, size_t item, size_t column) {
  return (float *)view->data + index_in(view, item, 0, column);
}

static kiln_status *attention_tile(const kiln_tile *tile) {
  const attention_params *p = tile->params;
  const kiln_view *in = tile->call->in, *mask = kiln_call_input(tile->call, MASK);
  const kiln_view *y = &tile->call->out[0];
  kiln_attention job = p->head;
  job.q_pitch = in[Q].pitch;
  job.k_pitch = in[K].pitch;
  job.v_pitch = in[V].pitch;
  job.y_pitch = y->pitch;

  const kiln_range parts = kiln_tile_range(tile, p->batch * p->heads * p->query_parts);
  for (size_t part = parts.begin; part < parts.end; part++) {
    const size_t item = part / p->query_parts / p->heads, head = part / p->query_parts % p->heads;
    job.q = head_of(&in[Q], item, head * job.key_depth);
    job.k = head_of(&in[K], item, head * job.key_depth);
    job.v = head_of(&in[V], item, head * job.value_depth);
    job.y = head_of(y, item, head * job.value_depth);
    const size_t *strides = p->mask_strides;
    if (mask)
      job.mask = (kiln_matrix){(const float *)mask->data + mask_start(p, item, head), strides[2],
                               strides[3]};
    kiln_attention_rows(tile->kernels, &job,
                        kiln_split(p->queries, p->query_parts, part % p->query_parts),
                        tile->scratch);
  }
  return NULL;
}

static kiln_status *attention_plan(const kiln_planning *planning, kiln_step *step) {
  attention_params *p = KILN_NEW(planning->arena, attention_params, 1);
  *p = params_of(&planning->call);
  const size_t all_heads = p->batch * p->heads;
  const uint64_t scores = (uint64_t)all_heads * p->queries * p->head.keys;
  step->multiply_adds = scores * (p->head.key_depth + p->head.value_depth);
  if (!kiln_linear_is_tuned(planning, step)) return NULL;

  /* Every part packs its head's keys and values, which is worth it from about this many queries. */
  const size_t fewest_queries = all_heads < (size_t)planning->threads ? 24 : 128;
  const size_t most_parts = KILN_MAX(p->queries / fewest_queries, 1);
  const double ns =
      kiln_multiply_ns(planning->kernels, (double)(step->multiply_adds + 16 * scores));
  p->query_parts = kiln_div_up(kiln_tile_count(planning, all_heads * most_parts, ns), all_heads);
  const size_t parts = all_heads * p->query_parts, wanted = kiln_tile_count(planning, parts, ns);

  step->kernel = "attention";
  step->params = p;
  step->phases[0] = (kiln_phase){attention_tile, kiln_even_tiles(parts, wanted)};
  step->scratch_bytes = kiln_attention_scratch_bytes(planning->kernels, &p->head);
  step->pitched_inputs = KILN_INPUT(Q) | KILN_INPUT(K) | KILN_INPUT(V);
  step->pitched_outputs = true;
  return NULL;
}

static bool attention_batch(const kiln_batching *b) {
  if (!kiln_batch_images(b) || !kiln_batch_along(b, K, 0) || !kiln_batch_along(b, V, 0))
    return false;
  if (!kiln_node_input(b->node, MASK) || kiln_batch_rank(b, MASK) < 4) return true;
  if (b->from[MASK].role != KILN_BATCH_SHARED) return kiln_batch_along(b, MASK, 0);
  return kiln_batch_repeats(b, Q, b->in[MASK]->shape.dims[0]);
}

const kiln_op kiln_op_attention = {
    .name = "Attention",
    .min_inputs = 3,
    .max_inputs = 4,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"heads", KILN_ATTR_INT}, {"scale", KILN_ATTR_FLOAT},
                        {"nan_to_zero", KILN_ATTR_INT}, {"mask_fills", KILN_ATTR_INT}),
    .infer = attention_infer,
    .reference = attention_reference,
    .plan = attention_plan,
    .batch = attention_batch,
};
