#include <math.h>
#include <string.h>

#include "ops/batch.h"
#include "ops/items.h"
#include "ops/math/types.h"
#include "ops/tensor/rule.h"

enum { SCORES, SLOPES, OFFSETS };
enum { MAX_CLASSES = 4096, MAX_ROUNDS = 100 };

static size_t classes_of(const kiln_node *node) {
  return (size_t)kiln_attr_int(node, "classes", 2);
}

static kiln_status *vote_infer(const kiln_infer *infer) {
  const kiln_fact *scores = infer->in[SCORES];
  const size_t classes = classes_of(infer->node);
  if (classes < 2 || classes > MAX_CLASSES)
    return kiln_unsupported("has %zu classes; expected 2 to %d", classes, MAX_CLASSES);
  const int pairs = (int)(classes * (classes - 1) / 2);
  const kiln_dim rows = scores->shape.dims[0];
  KILN_TRY(kiln_check_same_type(scores, "scores", KILN_FLOAT32));
  KILN_TRY(kiln_expect_common_type(infer, SCORES, KILN_FLOATS));
  KILN_TRY(kiln_check_shape(scores, "scores", &(kiln_shape){2, {rows, kiln_dim_of(pairs)}}));
  infer->out[0] = (kiln_fact){KILN_INT64, {1, {rows}}};
  if (infer->node->output_count == 1) return NULL;
  for (int i = SLOPES; i <= OFFSETS; i++) {
    if (!kiln_infer_input(infer, i)) return kiln_invalid("probabilities need slopes and offsets");
    KILN_TRY(kiln_check_count(infer, infer->in[i], i == SLOPES ? "prob_a" : "prob_b", pairs));
  }
  infer->out[1] = (kiln_fact){KILN_FLOAT32, {2, {rows, kiln_dim_of((int64_t)classes)}}};
  return NULL;
}

static size_t scratch_bytes(const kiln_node *node) {
  const size_t classes = classes_of(node);
  return (node->output_count > 1 ? classes + 2 : 1) * classes * sizeof(double);
}

static int64_t winner(size_t classes, const float *scores, size_t *votes) {
  memset(votes, 0, classes * sizeof *votes);
  size_t best = 0;
  for (size_t i = 0; i < classes; i++) {
    for (size_t j = i + 1; j < classes; j++) votes[*scores++ > 0 ? i : j]++;
    if (votes[i] > votes[best]) best = i;
  }
  return (int64_t)best;
}

/* The matrix whose quadratic form is the sum of (r[j][i] p[i] - r[i][j] p[j])^2 over the pairs,
 * where r[i][j] is the chance that i beats j. */
static void disagreement(const kiln_call *call, size_t classes, const float *scores, double *form) {
  const float *slopes = call->in[SLOPES].data, *offsets = call->in[OFFSETS].data;
  const double least = 1e-7;
  memset(form, 0, classes * classes * sizeof *form);
  for (size_t i = 0, pair = 0; i < classes; i++) {
    for (size_t j = i + 1; j < classes; j++, pair++) {
      const double chance = 1 / (1.0 + expf(scores[pair] * slopes[pair] + offsets[pair]));
      const double wins = KILN_MIN(KILN_MAX(chance, least), 1 - least), loses = 1 - wins;
      form[i * classes + i] += loses * loses;
      form[j * classes + j] += wins * wins;
      form[i * classes + j] = form[j * classes + i] = -wins * loses;
    }
  }
}

/* Minimises that form over probabilities, one at a time: Wu, Lin and Weng's second method. It stops
 * where LIBSVM does, since models are compared with that. */
static void couple(size_t classes, const double *form, double *p, double *gradient) {
  for (size_t i = 0; i < classes; i++) p[i] = 1 / (double)classes;
  for (int round = 0; round < MAX_ROUNDS; round++) {
    double value = 0;
    for (size_t i = 0; i < classes; i++) {
      gradient[i] = 0;
      for (size_t j = 0; j < classes; j++) gradient[i] += form[i * classes + j] * p[j];
      value += p[i] * gradient[i];
    }
    bool settled = true;
    for (size_t i = 0; i < classes; i++)
      settled &= fabs(gradient[i] - value) < 0.005 / (double)classes;
    if (settled) return;
    for (size_t i = 0; i < classes; i++) {
      const double *row = form + i * classes;
      const double change = (value - gradient[i]) / row[i], rescale = 1 / (1 + change);
      p[i] += change;
      value = (value + change * (change * row[i] + 2 * gradient[i])) * rescale * rescale;
      for (size_t j = 0; j < classes; j++) {
        gradient[j] = (gradient[j] + change * row[j]) * rescale;
        p[j] *= rescale;
      }
    }
  }
}

static void decide(const kiln_call *call, kiln_range rows, void *scratch) {
  const size_t classes = classes_of(call->node);
  for (size_t row = rows.begin; row < rows.end; row++) {
    const float *scores = (const float *)call->in->data + row * call->in->pitch;
    ((int64_t *)call->out->data)[row] = winner(classes, scores, scratch);
    if (call->node->output_count == 1) continue;
    double *p = scratch, *gradient = p + classes, *form = gradient + classes;
    disagreement(call, classes, scores, form);
    couple(classes, form, p, gradient);
    for (size_t i = 0; i < classes; i++)
      ((float *)call->out[1].data)[row * classes + i] = (float)p[i];
  }
}

static kiln_status *vote_reference(const kiln_call *call) {
  void *scratch = kiln_alloc(call->allocator, scratch_bytes(call->node));
  if (!scratch) return kiln_out_of_memory();
  decide(call, kiln_all_elements(call), scratch);
  kiln_free(call->allocator, scratch, scratch_bytes(call->node));
  return NULL;
}

static kiln_status *vote_tile(const kiln_tile *tile) {
  decide(tile->call, kiln_tile_range(tile, kiln_view_count(tile->call->out)), tile->scratch);
  return NULL;
}

static kiln_status *vote_plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  const double pair_ns = call->node->output_count > 1 ? 40 : 3;
  step->kernel = "one_versus_one";
  step->scratch_bytes = scratch_bytes(call->node);
  step->phases[0] =
      (kiln_phase){vote_tile, kiln_tile_count(planning, kiln_view_count(call->out),
                                              pair_ns * (double)kiln_view_count(call->in))};
  return NULL;
}

const kiln_op kiln_op_one_versus_one = {
    .name = "OneVersusOne",
    .min_inputs = 1,
    .max_inputs = 3,
    .max_outputs = 2,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"classes", KILN_ATTR_INT}),
    .infer = vote_infer,
    .reference = vote_reference,
    .plan = vote_plan,
    .batch = kiln_batch_images,
};
