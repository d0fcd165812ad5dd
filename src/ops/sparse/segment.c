/* SegmentReduce: segment sums, bags of embeddings, and sparse matrices times dense ones. */
#include <math.h>
#include <string.h>

#include "kernels/sparse.h"
#include "ops/batch.h"
#include "ops/math/types.h"
#include "ops/origin.h"
#include "ops/registry.h"
#include "ops/sparse/rule.h"
#include "ops/step.h"

enum {
  DATA = KILN_SEGMENT_DATA,
  SEGMENTS = KILN_SEGMENT_SEGMENTS,
  COUNT = KILN_SEGMENT_COUNT,
  INDICES = KILN_SEGMENT_INDICES,
  WEIGHTS = KILN_SEGMENT_WEIGHTS,
};

enum { SUM, MEAN, SQRTN, MAX, MIN, PROD };
static const char *const reductions[] = {"sum", "mean", "sqrtn", "max", "min", "prod", NULL};
enum { BY_SORTED, BY_IDS, BY_OFFSETS, BY_SPLITS, BY_ROWS };
static const char *const groupings[] = {"sorted", "ids", "offsets", "splits", "rows", NULL};

/* ---- The rule ---- */

static kiln_status *count_segments(const kiln_infer *infer, int by, const kiln_shape *items,
                                   kiln_dim *out) {
  const kiln_fact *segments = kiln_infer_input(infer, SEGMENTS);
  if (!segments) return kiln_invalid("'segments' is left out");
  KILN_TRY(kiln_check_integers(segments, "segments", 1));
  *out = segments->shape.dims[0];
  if (by == BY_SPLITS) return kiln_read_row_count(infer, SEGMENTS, out);
  if (by == BY_OFFSETS)
    return kiln_attr_int(infer->node, "closed", 0) ? kiln_read_row_count(infer, SEGMENTS, out)
                                                   : NULL;
  KILN_TRY(kiln_check_shape(segments, "segments", items));
  if (kiln_infer_input(infer, COUNT)) return kiln_read_size(infer, COUNT, "count", out);
  if (by == BY_IDS) return kiln_invalid("'count' is left out");
  if (kiln_dim_is(*out, 0)) return NULL;
  const int64_t last = segments->data ? ((const int64_t *)segments->data)[out->value - 1] : 0;
  if (last < 0) return kiln_invalid("segment %" PRId64 " is negative", last);
  *out = segments->data ? kiln_dim_add(infer->symbols, kiln_dim_of(last), kiln_dim_of(1))
                        : kiln_dim_unknown(infer->symbols);
  return NULL;
}

static kiln_status *infer_segments(const kiln_infer *infer) {
  const kiln_fact *data = infer->in[DATA], *indices = kiln_infer_input(infer, INDICES);
  const kiln_fact *weights = kiln_infer_input(infer, WEIGHTS);
  int reduction, by;
  KILN_TRY(kiln_read_choice(infer->node, "reduction", reductions, &reduction));
  KILN_TRY(kiln_read_choice(infer->node, "by", groupings, &by));
  KILN_TRY(kiln_expect_types(infer, DATA, reduction == SQRTN ? KILN_FLOATS : KILN_NUMBERS));
  if (data->shape.rank == 0) return kiln_invalid("'data' is a scalar; expected a list of items");
  if (by == BY_ROWS && (!indices || indices->shape.rank == 0))
    return kiln_invalid("'indices' has no rows");
  if (indices)
    KILN_TRY(kiln_check_integers(indices, "indices", by == BY_ROWS ? indices->shape.rank : 1));
  const kiln_shape items = indices ? indices->shape : (kiln_shape){1, {data->shape.dims[0]}};
  if (weights) {
    KILN_TRY(kiln_check_same_type(weights, "weights", data->type));
    KILN_TRY(kiln_check_shape(weights, "weights", &items));
  }

  kiln_shape shape = items;
  if (by == BY_ROWS)
    shape.rank--;
  else
    KILN_TRY(count_segments(infer, by, &items, &shape.dims[0]));
  KILN_TRY(kiln_check_output_rank(shape.rank + data->shape.rank - 1));
  for (int axis = 1; axis < data->shape.rank; axis++)
    shape.dims[shape.rank++] = data->shape.dims[axis];
  infer->out[0] = (kiln_fact){data->type, shape};
  return NULL;
}

/* ---- Reducing ---- */

typedef struct job {
  const kiln_call *call;
  const kiln_kernels *kernels; /* NULL for the reference */
  int reduction, by;
  size_t items, width, segment_count;
  size_t out_pitch;
  const int64_t *segments, *picks;
  const void *weights;
  size_t *sizes; /* of each segment, so far */
} job;

static const void *contents(const kiln_call *call, int input) {
  const kiln_view *view = kiln_call_input(call, input);
  return view ? view->data : NULL;
}

static job job_of(const kiln_call *call) {
  const kiln_view *data = &call->in[DATA], *indices = kiln_call_input(call, INDICES);
  const size_t width = kiln_view_span(data, 1, data->rank);
  return (job){
      .call = call,
      .reduction = kiln_accepted_choice(call->node, "reduction", reductions),
      .by = kiln_accepted_choice(call->node, "by", groupings),
      .items = indices ? kiln_view_count(indices) : (size_t)data->shape[0],
      .width = width,
      .segment_count = kiln_view_count(&call->out[0]) / width,
      .out_pitch = data->rank == 2 ? call->out[0].pitch : width,
      .segments = call->in[SEGMENTS].data,
      .picks = contents(call, INDICES),
      .weights = contents(call, WEIGHTS),
  };
}

static void combine_reals(const job *j, size_t item, size_t from, size_t to, bool first) {
  const kiln_type type = j->call->out[0].type;
  void *out = j->call->out[0].data;
  double x = kiln_load_real(type, j->call->in[DATA].data, from);
  if (j->weights) x *= kiln_load_real(type, j->weights, item);
  const double y = kiln_load_real(type, out, to);
  if (j->reduction == PROD)
    x *= first ? 1 : y;
  else if (j->reduction < MAX)
    x += y;
  else if (!first && (isnan(y) || (j->reduction == MAX ? y > x : y < x)))
    x = y;
  kiln_store_real(type, out, to, x);
}

static void combine_integers(const job *j, size_t item, size_t from, size_t to, bool first) {
  const kiln_type type = j->call->out[0].type;
  void *out = j->call->out[0].data;
  int64_t x = kiln_load_integer(type, j->call->in[DATA].data, from);
  if (j->weights) x = kiln_integer_mul(x, kiln_load_integer(type, j->weights, item));
  const int64_t y = kiln_load_integer(type, out, to);
  if (j->reduction == PROD)
    x = first ? x : kiln_integer_mul(x, y);
  else if (j->reduction < MAX)
    x = kiln_integer_add(x, y);
  else if (!first && kiln_integer_less(type, x, y) == (j->reduction == MAX))
    x = y;
  kiln_store_integer(type, out, to, x);
}

/* `picks` are those of `items`, or NULL. `readable` of them exist. */
static kiln_bag bag_of(const job *j, kiln_range items, const int64_t *picks, size_t readable) {
  const float *table = j->call->in[DATA].data, *weights = j->weights;
  return (kiln_bag){.table = table + (picks ? 0 : items.begin * j->width),
                    .columns = j->width,
                    .pitch = j->width,
                    .picks = picks,
                    .weights = weights ? weights + items.begin : NULL,
                    .count = items.end - items.begin,
                    .readable = readable};
}

static void add_picked(const job *j, size_t segment, kiln_range items, const int64_t *picks,
                       size_t readable) {
  const kiln_view *data = &j->call->in[DATA];
  const bool is_new = j->sizes[segment] == 0;
  j->sizes[segment] += items.end - items.begin;
  if (j->kernels) {
    const kiln_bag bag = bag_of(j, items, picks, readable);
    j->kernels->sparse->add_bag(&bag, (float *)j->call->out[0].data + segment * j->out_pitch);
    return;
  }
  for (size_t i = items.begin; i < items.end; i++) {
    const size_t from = (picks ? (size_t)picks[i - items.begin] : i) * j->width;
    for (size_t k = 0; k < j->width; k++)
      (kiln_type_is_float(data->type) ? combine_reals : combine_integers)(
          j, i, from + k, segment * j->width + k, is_new && i == items.begin);
  }
}

static kiln_status *add_items(const job *j, size_t segment, kiln_range items) {
  const int64_t rows = j->call->in[DATA].shape[0];
  for (size_t i = items.begin; j->picks && i < items.end; i++) {
    const int64_t pick = j->picks[i];
    if ((uint64_t)pick < (uint64_t)rows) continue;
    const bool is_dropped = pick < 0 && j->by == BY_SPLITS;
    if (!is_dropped && (pick >= 0 || pick < -rows || !kiln_attr_int(j->call->node, "wraps", 0)))
      return kiln_blame_origin(
          kiln_invalid("index %" PRId64 " is out of range for a table of %" PRId64 " rows", pick,
                       rows),
          j->call->node, INDICES, KILN_ANY_COLUMN);
    add_picked(j, segment, (kiln_range){items.begin, i}, j->picks + items.begin, 0);
    if (!is_dropped) add_picked(j, segment, (kiln_range){i, i + 1}, &(int64_t){pick + rows}, 0);
    items.begin = i + 1;
  }
  add_picked(j, segment, items, j->picks ? j->picks + items.begin : NULL,
             j->picks ? j->items - items.begin : 0);
  return NULL;
}

/* Reads every id, and takes the runs of those that are `own`. */
static kiln_status *add_numbered(const job *j, kiln_range own) {
  for (size_t begin = 0, end; begin < j->items; begin = end) {
    const int64_t id = j->segments[begin];
    for (end = begin + 1; end < j->items && j->segments[end] == id;) end++;
    if (j->by == BY_SORTED && end < j->items && j->segments[end] < id)
      return kiln_invalid("segment %" PRId64 " follows %" PRId64 "; expected ascending ids",
                          j->segments[end], id);
    if (id < 0 && j->by == BY_IDS) continue;
    if ((uint64_t)id >= j->segment_count)
      return kiln_blame_origin(
          kiln_invalid("segment %" PRId64 " is out of range: there are %zu", id, j->segment_count),
          j->call->node, SEGMENTS, KILN_ANY_COLUMN);
    if ((size_t)id >= own.begin && (size_t)id < own.end)
      KILN_TRY(add_items(j, (size_t)id, (kiln_range){begin, end}));
  }
  return NULL;
}

static kiln_status *find_by_offsets(const job *j, size_t segment, kiln_range *items) {
  const bool is_last = segment + 1 == kiln_view_count(&j->call->in[SEGMENTS]);
  const int64_t begin = j->segments[segment];
  const int64_t end = is_last ? (int64_t)j->items : j->segments[segment + 1];
  *items = (kiln_range){(size_t)begin, (size_t)end};
  if (begin >= 0 && begin <= end && end <= (int64_t)j->items) return NULL;
  return kiln_blame_origin(kiln_invalid("segment %zu runs from %" PRId64 " to %" PRId64
                                        "; expected ascending offsets of at most %zu",
                                        segment, begin, end, j->items),
                           j->call->node, SEGMENTS, KILN_ANY_COLUMN);
}

static void fill_empty(const job *j, size_t at) {
  const kiln_type type = j->call->out[0].type;
  void *out = j->call->out[0].data;
  if (j->reduction == PROD)
    kiln_store_integer(type, out, at, 1);
  else if (j->by == BY_IDS)
    kiln_store_real(type, out, at,
                    j->reduction == MAX ? kiln_type_lowest(type) : kiln_type_largest(type));
}

static double divisor_of(const job *j, size_t size) {
  if (j->reduction == SUM || size < 2) return 1;
  return j->reduction == MEAN ? (double)size : sqrt((double)size);
}

static void start_segment(const job *j, size_t segment) {
  const size_t size = kiln_type_size(j->call->out[0].type);
  j->sizes[segment] = 0;
  memset((char *)j->call->out[0].data + segment * j->out_pitch * size, 0, j->width * size);
}

static void finish_segment(const job *j, size_t segment) {
  const kiln_type type = j->call->out[0].type;
  void *out = j->call->out[0].data;
  const size_t size = j->sizes[segment], first = segment * j->out_pitch, end = first + j->width;
  if (j->reduction >= MAX) {
    for (size_t at = first; size == 0 && at < end; at++) fill_empty(j, at);
    return;
  }
  const double divisor = divisor_of(j, size);
  for (size_t at = first; divisor != 1 && at < end; at++) {
    if (type == KILN_FLOAT32)
      ((float *)out)[at] /= (float)divisor;
    else if (kiln_type_is_float(type))
      kiln_store_real(type, out, at, kiln_load_real(type, out, at) / divisor);
    else
      kiln_store_integer(type, out, at,
                         kiln_integer_div(type, kiln_load_integer(type, out, at), (int64_t)size));
  }
}

/* The usual case, in one call of a kernel. Returns false if a pick is not a row's own number. */
static bool reduce_at_once(const job *j, size_t segment, kiln_range items) {
  const kiln_bag bag = bag_of(j, items, j->picks ? j->picks + items.begin : NULL,
                              j->picks ? j->items - items.begin : 0);
  return j->kernels->sparse->reduce_bag(&bag, (size_t)j->call->in[DATA].shape[0],
                                        (float)divisor_of(j, bag.count),
                                        (float *)j->call->out[0].data + segment * j->out_pitch);
}

static kiln_status *reduce_consecutive(const job *j, kiln_range own) {
  if (j->by == BY_SPLITS && own.begin == 0)
    KILN_TRY(kiln_check_splits(j->segments, j->segment_count, j->items));
  const size_t length = j->items / j->segment_count;
  for (size_t s = own.begin; s < own.end; s++) {
    kiln_range items = {s * length, (s + 1) * length};
    if (j->by != BY_ROWS) KILN_TRY(find_by_offsets(j, s, &items));
    if (j->kernels && reduce_at_once(j, s, items)) continue;
    start_segment(j, s);
    KILN_TRY(add_items(j, s, items));
    finish_segment(j, s);
  }
  return NULL;
}

static kiln_status *reduce(const job *j, kiln_range own) {
  if (j->by >= BY_OFFSETS) return reduce_consecutive(j, own);
  for (size_t s = own.begin; s < own.end; s++) start_segment(j, s);
  KILN_TRY(add_numbered(j, own));
  for (size_t s = own.begin; s < own.end; s++) finish_segment(j, s);
  return NULL;
}

static kiln_status *reference(const kiln_call *call) {
  job j = job_of(call);
  const size_t bytes = j.segment_count * sizeof *j.sizes;
  j.sizes = kiln_alloc(call->allocator, bytes);
  if (!j.sizes) return kiln_out_of_memory();
  kiln_status *status = reduce(&j, (kiln_range){0, j.segment_count});
  kiln_free(call->allocator, j.sizes, bytes);
  return status;
}

static kiln_status *segments_tile(const kiln_tile *tile) {
  job j = job_of(tile->call);
  j.kernels = tile->kernels;
  j.sizes = tile->workspace;
  return reduce(&j, kiln_tile_range(tile, j.segment_count));
}

static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_view *data = &planning->call.in[DATA];
  const job j = job_of(&planning->call);
  step->multiply_adds = (uint64_t)j.items * j.width;
  if (data->type != KILN_FLOAT32 || j.reduction >= MAX) {
    step->reason = "only sums and means of float32 have a tuned kernel";
    return NULL;
  }
  const double ns = (double)(j.items + j.segment_count) * (3 + 0.2 * (double)j.width);
  /* Where items are numbered, each tile reads all the numbers. */
  const size_t most = j.by < BY_OFFSETS ? 4 * (size_t)planning->threads : SIZE_MAX;
  step->kernel = "segment_sum";
  step->phases[0] =
      (kiln_phase){segments_tile, kiln_tile_count(planning, KILN_MIN(j.segment_count, most), ns)};
  step->workspace_bytes = kiln_round_up(j.segment_count * sizeof *j.sizes, KILN_CACHE_LINE);
  step->pitched_outputs = data->rank == 2;
  return NULL;
}

static bool segments_batch(const kiln_batching *b) {
  return kiln_accepted_choice(b->node, "by", groupings) == BY_ROWS &&
         b->axis < kiln_batch_rank(b, INDICES) - 1 && kiln_batch_along(b, INDICES, b->axis) &&
         kiln_batch_along(b, WEIGHTS, b->axis);
}

const kiln_op kiln_op_segment_reduce = {
    .name = "SegmentReduce",
    .min_inputs = 1,
    .max_inputs = 5,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"reduction", KILN_ATTR_STRING}, {"by", KILN_ATTR_STRING},
                        {"closed", KILN_ATTR_INT}, {"wraps", KILN_ATTR_INT}),
    .infer = infer_segments,
    .reference = reference,
    .plan = plan,
    .batch = segments_batch,
};
