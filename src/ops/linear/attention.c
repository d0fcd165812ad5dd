#include "kernels/attention.h"

#include <math.h>
#include <string.h>

#include "ops/batch.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/grid.h"
#include "ops/linear/tokens.h"
#include "ops/registry.h"

enum { Q, K, V, MASK, SPANS };

kiln_status *kiln_check_mask(const kiln_shape *mask, const kiln_shape *scores) {
  bool fits = mask->rank <= scores->rank;
  for (int back = 1; fits && back <= mask->rank; back++) {
    const kiln_dim size = mask->dims[mask->rank - back], whole = scores->dims[scores->rank - back];
    const bool repeats = back == scores->rank && size.value > 0 && whole.value % size.value == 0;
    fits = kiln_dim_is(size, 1) || !kiln_dim_conflict(size, whole) || repeats;
  }
  if (fits) return NULL;
  return kiln_invalid("the mask is %s, expected one that broadcasts to %s",
                      kiln_shape_label(mask).text, kiln_shape_label(scores).text);
}

kiln_mask_place kiln_place_mask(const kiln_view *mask, size_t item, size_t head) {
  size_t strides[4] = {0}, stride = 1;
  for (int axis = mask->rank; axis-- > 0; stride *= (size_t)mask->shape[axis])
    if (mask->shape[axis] != 1) strides[4 - mask->rank + axis] = stride;
  if (strides[0]) item %= (size_t)mask->shape[0];
  return (kiln_mask_place){item * strides[0] + head * strides[1], strides[2], strides[3]};
}

static bool packs_queries(const kiln_node *node) {
  return kiln_attr_int(node, "packed_queries", 0);
}

/* LiveTokens has checked the mask against the padded length. */
static kiln_status *unpack_scores(const kiln_infer *infer, kiln_shape *scores) {
  const kiln_fact *mask = kiln_infer_input(infer, MASK), *spans = infer->in[SPANS];
  KILN_TRY(kiln_check_spans(spans));
  if (!mask || mask->shape.rank != 4) return kiln_invalid("packed tokens need a mask of rank 4");
  const kiln_dim batch = kiln_dim_sub(infer->symbols, spans->shape.dims[0], kiln_dim_of(1));
  if (packs_queries(infer->node))
    scores->dims[2] = mask->shape.dims[2];
  else if (kiln_dim_conflict(scores->dims[0], batch))
    return kiln_invalid("there are queries for %s sequences, but keys for %s",
                        kiln_dim_label(scores->dims[0]).text, kiln_dim_label(batch).text);
  scores->dims[0] = batch;
  scores->dims[3] = mask->shape.dims[3];
  return NULL;
}

/* Keys or values as they would be with their heads side by side. Rank 0 if they cannot be. */
static kiln_shape side_by_side(const kiln_infer *infer, int input, int64_t heads) {
  const kiln_shape *x = &infer->in[input]->shape;
  if (x->rank != 4) return *x;
  const kiln_dim own = x->dims[1];
  if (kiln_infer_input(infer, SPANS) || (kiln_dim_known(own) && (!own.value || heads % own.value)))
    return (kiln_shape){0};
  return (kiln_shape){
      3, {x->dims[0], x->dims[2], kiln_dim_mul(infer->symbols, x->dims[3], kiln_dim_of(heads))}};
}

static kiln_status *attention_infer(const kiln_infer *infer) {
  const kiln_fact *mask = kiln_infer_input(infer, MASK), *spans = kiln_infer_input(infer, SPANS);
  const kiln_type type = infer->out[0].type = infer->in[Q]->type;
  if (!kiln_type_is_float(type) || infer->in[K]->type != type || infer->in[V]->type != type ||
      (mask && mask->type != type))
    return kiln_invalid("expected queries, keys, values and mask of one floating-point type");
  const int64_t heads = kiln_attr_int(infer->node, "heads", 1);
  const kiln_shape keys = side_by_side(infer, K, heads), values = side_by_side(infer, V, heads);
  const kiln_shape *q = &infer->in[Q]->shape, *k = &keys, *v = &values;
  if (q->rank != 3 || k->rank != 3 || v->rank != 3 || heads < 1 ||
      (!spans && kiln_dim_conflict(q->dims[0], k->dims[0])) ||
      kiln_dim_conflict(k->dims[0], v->dims[0]) || kiln_dim_conflict(k->dims[1], v->dims[1]) ||
      kiln_dim_conflict(q->dims[2], k->dims[2]) ||
      (kiln_dim_known(q->dims[2]) && q->dims[2].value % heads) ||
      (kiln_dim_known(v->dims[2]) && v->dims[2].value % heads))
    return kiln_invalid("queries %s, keys %s and values %s do not fit together in %lld heads",
                        kiln_shape_label(q).text, kiln_shape_label(k).text,
                        kiln_shape_label(v).text, (long long)heads);
  infer->out[0].shape = (kiln_shape){3, {q->dims[0], q->dims[1], v->dims[2]}};

  kiln_shape scores = {4, {q->dims[0], kiln_dim_of(heads), q->dims[1], k->dims[1]}};
  if (spans) KILN_TRY(unpack_scores(infer, &scores));
  return mask ? kiln_check_mask(&mask->shape, &scores) : NULL;
}

typedef struct attention_params {
  kiln_attention head; /* sizes and settings alone */
  size_t batch, heads;
  bool packed_queries;
  size_t query_parts;
} attention_params;

static size_t token_count(const kiln_view *x) { return (size_t)x->shape[x->rank - 2]; }

static size_t head_depth(const kiln_view *x, size_t heads) {
  return kiln_view_columns(x) / (x->rank == 4 ? 1 : heads);
}

static attention_params params_of(const kiln_call *call) {
  const kiln_node *node = call->node;
  const kiln_view *spans = kiln_call_input(call, SPANS);
  const size_t heads = (size_t)kiln_attr_int(node, "heads", 1);
  return (attention_params){
      .head = {.queries = (size_t)call->in[Q].shape[1],
               .keys = token_count(&call->in[K]),
               .key_depth = head_depth(&call->in[K], heads),
               .value_depth = head_depth(&call->in[V], heads),
               .scale = kiln_attr_float(node, "scale", 1),
               .mask_gap = kiln_attr_float(node, "mask_gap", KILN_WIDE_MASK_GAP),
               .nan_to_zero = kiln_attr_int(node, "nan_to_zero", 0) != 0,
               .mask_fills = kiln_attr_int(node, "mask_fills", 0) != 0},
      .batch = spans ? kiln_span_sequences(spans) : (size_t)call->in[Q].shape[0],
      .heads = heads,
      .packed_queries = spans && packs_queries(node),
  };
}

/* Where one head of one sequence lies. */
typedef struct sequence {
  kiln_range queries, keys; /* rows of their tensors */
  kiln_mask_place mask;
} sequence;

static sequence sequence_of(const kiln_call *call, const attention_params *p, size_t item,
                            size_t head) {
  const kiln_view *mask = kiln_call_input(call, MASK), *spans = kiln_call_input(call, SPANS);
  sequence s = {{item * p->head.queries, (item + 1) * p->head.queries},
                {item * p->head.keys, (item + 1) * p->head.keys}};
  if (mask) s.mask = kiln_place_mask(mask, item, head);
  if (!spans) return s;
  const kiln_span span = ((const kiln_span *)spans->data)[item];
  s.keys = (kiln_range){(size_t)span.row, (size_t)(span.row + span.count)};
  s.mask.start += (size_t)span.first * s.mask.key_stride;
  if (!p->packed_queries) return s;
  s.queries = s.keys;
  s.mask.start += (size_t)span.first * s.mask.query_stride;
  return s;
}

/* The element at which a sequence's head starts, in the keys or the values. */
static size_t head_start(const kiln_view *x, const attention_params *p, const sequence *s,
                         size_t head) {
  if (x->rank == 3) return s->keys.begin * x->pitch + head * head_depth(x, p->heads);
  const size_t own = (size_t)x->shape[1];
  return (s->keys.begin * own + head / (p->heads / own) * p->head.keys) * x->pitch;
}

static void clear_filler(const kiln_call *call) {
  const kiln_view *spans = &call->in[SPANS], *y = &call->out[0];
  const kiln_span filler = ((const kiln_span *)spans->data)[kiln_span_sequences(spans)];
  const size_t size = kiln_type_size(y->type);
  for (int64_t row = filler.row; row < filler.row + filler.count; row++)
    memset((char *)y->data + (size_t)row * y->pitch * size, 0, kiln_view_columns(y) * size);
}

static double element(const kiln_view *view, size_t row, size_t column) {
  return kiln_load_real(view->type, view->data, row * view->pitch + column);
}

static void attend(const kiln_call *call, const attention_params *p, const sequence *s, size_t head,
                   size_t query, double *weights) {
  const kiln_view *mask = kiln_call_input(call, MASK), *y = &call->out[0];
  const size_t key_depth = p->head.key_depth, depth = p->head.value_depth;
  const size_t keys = s->keys.end - s->keys.begin, row = s->queries.begin + query;
  const size_t k = head_start(&call->in[K], p, s, head), v = head_start(&call->in[V], p, s, head);
  double largest = -INFINITY, total = 0;
  for (size_t key = 0; key < keys; key++) {
    double score = 0;
    for (size_t d = 0; d < key_depth; d++)
      score += element(&call->in[Q], row, head * key_depth + d) * element(&call->in[K], key, k + d);
    score *= p->head.scale;
    if (mask) {
      const size_t at = s->mask.start + query * s->mask.query_stride + key * s->mask.key_stride;
      const double term = kiln_load_real(mask->type, mask->data, at);
      score = p->head.mask_fills && term <= KILN_ABSORBING_FILL ? term : score + term;
    }
    /* A large mask swallows the score in the graph that this node stands for, so it must here. */
    weights[key] = y->type == KILN_FLOAT64 ? score : (float)score;
    largest = fmax(largest, weights[key]);
  }
  for (size_t key = 0; key < keys; key++) total += weights[key] = exp(weights[key] - largest);
  for (size_t d = 0; d < depth; d++) {
    double sum = 0;
    for (size_t key = 0; key < keys; key++) {
      const double share = p->head.nan_to_zero && isnan(total) ? 0 : weights[key] / total;
      sum += share * element(&call->in[V], key, v + d);
    }
    kiln_store_real(y->type, y->data, row * y->pitch + head * depth + d, sum);
  }
}

static kiln_status *attention_reference(const kiln_call *call) {
  const attention_params p = params_of(call);
  const size_t bytes = p.head.keys * sizeof(double);
  double *weights = kiln_alloc(call->allocator, bytes);
  if (!weights) return kiln_out_of_memory();
  for (size_t i = 0; i < p.batch * p.heads; i++) {
    const sequence s = sequence_of(call, &p, i / p.heads, i % p.heads);
    for (size_t query = 0; query < s.queries.end - s.queries.begin; query++)
      attend(call, &p, &s, i % p.heads, query, weights);
  }
  if (p.packed_queries) clear_filler(call);
  kiln_free(call->allocator, weights, bytes);
  return NULL;
}

static float *address(const kiln_view *view, size_t row, size_t column) {
  return (float *)view->data + row * view->pitch + column;
}

static kiln_status *attention_tile(const kiln_tile *tile) {
  const attention_params *p = tile->params;
  const kiln_view *in = tile->call->in, *mask = kiln_call_input(tile->call, MASK);
  const kiln_view *y = &tile->call->out[0];
  const size_t lanes = tile->kernels->lanes;
  kiln_attention job = p->head;
  job.q_pitch = in[Q].pitch;
  job.k_pitch = in[K].pitch;
  job.v_pitch = in[V].pitch;
  job.y_pitch = y->pitch;

  if (p->packed_queries && tile->index == 0) clear_filler(tile->call);
  const kiln_range parts = kiln_tile_range(tile, p->batch * p->heads * p->query_parts);
  for (size_t part = parts.begin; part < parts.end; part++) {
    const size_t head = part / p->query_parts % p->heads;
    const sequence s = sequence_of(tile->call, p, part / p->query_parts / p->heads, head);
    const size_t queries = s.queries.end - s.queries.begin;
    const kiln_range vectors =
        kiln_split(kiln_div_up(queries, lanes), p->query_parts, part % p->query_parts);
    if (vectors.begin == vectors.end) continue;
    const size_t first = vectors.begin * lanes;
    job.queries = KILN_MIN(vectors.end * lanes, queries) - first;
    job.keys = s.keys.end - s.keys.begin;
    job.q = address(&in[Q], s.queries.begin + first, head * job.key_depth);
    job.k = address(&in[K], 0, head_start(&in[K], p, &s, head));
    job.v = address(&in[V], 0, head_start(&in[V], p, &s, head));
    job.y = address(y, s.queries.begin + first, head * job.value_depth);
    if (mask)
      job.mask =
          (kiln_matrix){(const float *)mask->data + s.mask.start + first * s.mask.query_stride,
                        s.mask.query_stride, s.mask.key_stride};
    tile->kernels->math->attention->attend(&job, tile->scratch);
  }
  return NULL;
}

static kiln_status *attention_plan(const kiln_planning *planning, kiln_step *step) {
  attention_params *p = KILN_NEW(planning->arena, attention_params, 1);
  *p = params_of(&planning->call);
  /* Packed sequences count as equally long. */
  const size_t sharing = kiln_call_input(&planning->call, SPANS) ? p->batch : 1;
  const size_t all_heads = p->batch * p->heads;
  const size_t queries = kiln_div_up(p->head.queries, p->packed_queries ? sharing : 1);
  const uint64_t scores = (uint64_t)all_heads * queries * kiln_div_up(p->head.keys, sharing);
  step->multiply_adds = scores * (p->head.key_depth + p->head.value_depth);
  if (!kiln_linear_is_tuned(planning, step)) return NULL;

  /* Every part reads its head's keys and values, which is worth it from about this many queries. */
  const size_t fewest_queries = all_heads < (size_t)planning->threads ? 32 : 128;
  const size_t most_parts = KILN_MAX(queries / fewest_queries, 1);
  const double rows_read = (double)kiln_view_count(&planning->call.in[K]);
  const double ns =
      kiln_multiply_ns(planning->kernels, (double)(step->multiply_adds + 16 * scores)) +
      kiln_move_ns(2 * rows_read);
  p->query_parts = kiln_div_up(kiln_tile_count(planning, all_heads * most_parts, ns), all_heads);
  const size_t parts = all_heads * p->query_parts, wanted = kiln_tile_count(planning, parts, ns);

  step->kernel = "attention";
  step->params = p;
  step->phases[0] = (kiln_phase){attention_tile, kiln_even_tiles(parts, wanted)};
  step->scratch_bytes =
      planning->kernels->math->attention->scratch_floats(&p->head) * sizeof(float);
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
    .max_inputs = 5,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"heads", KILN_ATTR_INT}, {"scale", KILN_ATTR_FLOAT},
                        {"nan_to_zero", KILN_ATTR_INT}, {"mask_fills", KILN_ATTR_INT},
                        {"mask_gap", KILN_ATTR_FLOAT}, {"packed_queries", KILN_ATTR_INT}),
    .infer = attention_infer,
    .reference = attention_reference,
    .plan = attention_plan,
    .batch = attention_batch,
};
