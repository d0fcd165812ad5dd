/* PackTokens and UnpackTokens, which copy each sequence's live tokens in one piece. */
#include <string.h>

#include "ops/linear/grid.h"
#include "ops/linear/tokens.h"
#include "ops/registry.h"

enum { TOKENS, SPANS, SIZES = 2, LIKE = 2 };

static kiln_status *infer_like_tokens(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[TOKENS];
  if (x->shape.rank < 2 || x->type == KILN_STRING)
    return kiln_invalid("expected numbers for each token of each sequence");
  infer->out[0] = (kiln_fact){x->type, x->shape};
  return kiln_check_spans(infer->in[SPANS]);
}

static kiln_status *pack_infer(const kiln_infer *infer) {
  KILN_TRY(infer_like_tokens(infer));
  kiln_dim *sizes = infer->out[0].shape.dims;
  sizes[0] = kiln_dim_of(1);
  const kiln_fact *like = kiln_infer_input(infer, LIKE);
  if (like && like->shape.rank > 1) {
    sizes[1] = like->shape.dims[1];
  } else if (infer->in[SPANS]->data) {
    const kiln_view spans = kiln_view_of(infer->in[SPANS]);
    const kiln_span *filler = (const kiln_span *)spans.data + kiln_span_sequences(&spans);
    sizes[1] = kiln_dim_of(filler->row + filler->count);
  } else {
    sizes[1] = kiln_dim_unknown(infer->symbols);
  }
  return NULL;
}

static kiln_status *unpack_infer(const kiln_infer *infer) {
  KILN_TRY(infer_like_tokens(infer));
  return kiln_read_padded_sizes(infer->in[SIZES], infer->out[0].shape.dims);
}

static size_t token_bytes(const kiln_view *x) {
  return kiln_view_span(x, 2, x->rank) * kiln_type_size(x->type);
}

static void pack(const kiln_call *call, size_t item, kiln_span span) {
  const kiln_view *x = &call->in[TOKENS];
  const size_t bytes = token_bytes(x), count = (size_t)span.count, length = (size_t)x->shape[1];
  char *to = (char *)call->out[0].data + (size_t)span.row * bytes;
  if (item == kiln_span_sequences(&call->in[SPANS])) {
    memset(to, 0, count * bytes);
    return;
  }
  const char *from = (const char *)x->data + item % (size_t)x->shape[0] * length * bytes;
  if (length > 1) memcpy(to, from + (size_t)span.first * bytes, count * bytes);
  for (size_t i = 0; length == 1 && i < count; i++) memcpy(to + i * bytes, from, bytes);
}

static void unpack(const kiln_call *call, size_t item, kiln_span span) {
  if (item == kiln_span_sequences(&call->in[SPANS])) return;
  const kiln_view *y = &call->out[0];
  const size_t bytes = token_bytes(y), whole = (size_t)y->shape[1] * bytes;
  const size_t ahead = (size_t)span.first * bytes, live = (size_t)span.count * bytes;
  char *to = (char *)y->data + item * whole;
  memset(to, 0, ahead);
  memcpy(to + ahead, (const char *)call->in[TOKENS].data + (size_t)span.row * bytes, live);
  memset(to + ahead + live, 0, whole - ahead - live);
}

static void copy_spans(const kiln_call *call, kiln_range items) {
  const kiln_span *spans = call->in[SPANS].data;
  for (size_t item = items.begin; item < items.end; item++)
    (call->node->op == &kiln_op_pack_tokens ? pack : unpack)(call, item, spans[item]);
}

static kiln_status *copy_reference(const kiln_call *call) {
  copy_spans(call, (kiln_range){0, (size_t)call->in[SPANS].shape[0]});
  return NULL;
}

static kiln_status *copy_tile(const kiln_tile *tile) {
  copy_spans(tile->call, kiln_tile_range(tile, (size_t)tile->call->in[SPANS].shape[0]));
  return NULL;
}

static kiln_status *copy_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const double ns = kiln_move_ns((double)kiln_view_count(&call->out[0]));
  step->kernel = "copy_tokens";
  step->phases[0] =
      (kiln_phase){copy_tile, kiln_tile_count(planning, kiln_span_sequences(&call->in[SPANS]), ns)};
  return NULL;
}

#define COPY(op_name, inputs, rule)                                                        \
  {                                                                                        \
    .name = (op_name), .min_inputs = (inputs), .max_inputs = 3, .flags = KILN_OP_INTERNAL, \
    .infer = (rule), .reference = copy_reference, .plan = copy_plan,                       \
  }

const kiln_op kiln_op_pack_tokens = COPY("PackTokens", 2, pack_infer);
const kiln_op kiln_op_unpack_tokens = COPY("UnpackTokens", 3, unpack_infer);
