/* Decides whether a plan runs in bands, and plans those. */
#include "base/cpu.h"
#include "ops/linear/grid.h"
#include "ops/registry.h"
#include "runtime/bands.h"
#include "runtime/draft.h"

enum {
  /* What threads lose where they meet: in waiting, and in fetching each other's results. */
  MEETING_NS = 2000,
  LONGEST_BAND_NS = 1000 * 1000,
};

/* ---- Whether they pay ---- */

/* Rough times on one core. */
typedef struct workload {
  double shared_ns, serial_ns;
  size_t meetings, weight_bytes;
} workload;

static void add_step(workload *w, const kiln_plan_request *request, const kiln_plan_step *step) {
  const uint64_t multiply_adds = step->step.multiply_adds;
  double ns = kiln_multiply_ns(request->kernels, (double)multiply_adds);
  for (int i = 0; i < kiln_operand_count(step->node); i++) {
    const kiln_plan_operand *operand = &step->operands[i];
    const size_t count = kiln_view_count(&operand->view);
    if (operand->base != KILN_BASE_NONE)
      ns += kiln_move_ns((double)count) / 2;
    else if (count <= multiply_adds) /* or else it is a table, of which little is read */
      w->weight_bytes += kiln_view_bytes(&operand->view);
  }
  size_t meetings = 0;
  for (int i = 0; i < KILN_MAX_PHASES && step->step.phases[i].run; i++) {
    const kiln_phase *phase = &step->step.phases[i];
    if (phase->tiles > 1) meetings += kiln_phase_rounds(phase);
    /* Only long work is cut so finely, whatever it does besides multiplying. */
    if (phase->tiles >= 4 * (size_t)request->threads)
      ns = KILN_MAX(ns, 25e3 * (double)phase->tiles);
  }
  *(meetings ? &w->shared_ns : &w->serial_ns) += ns;
  w->meetings += meetings;
}

static bool stays_in_cache(size_t bytes) { return bytes <= kiln_cpu_info()->l2_bytes; }

/* Reading the weights mostly overlaps with the arithmetic. */
static double time_with_weights(double ns, size_t bytes) {
  const double reading = kiln_move_ns((double)bytes / sizeof(float));
  return stays_in_cache(bytes) ? KILN_MAX(ns, reading / 4) : KILN_MAX(ns, reading) + reading / 8;
}

/* 0 if the plan is quicker as it is. */
static size_t count_bands(const kiln_plan_request *request, const kiln_plan *plan, size_t rows) {
  workload w = {0};
  for (const kiln_plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
    if (step->step.phases[0].run) add_step(&w, request, step);
  const size_t threads = (size_t)request->threads;
  const double ns = w.shared_ns + w.serial_ns;
  const size_t count = kiln_tile_count(&(kiln_planning){.threads = request->threads}, rows, ns);
  const double band_ns =
      time_with_weights(ns * (double)kiln_div_up(rows, count) / (double)rows, w.weight_bytes);
  if (count < 2 || band_ns > LONGEST_BAND_NS || !stays_in_cache(plan->block_bytes / count))
    return 0;
  const double stepwise_ns =
      time_with_weights(w.shared_ns / (double)threads, w.weight_bytes / threads) + w.serial_ns +
      (double)(w.meetings * MEETING_NS);
  return band_ns * (double)kiln_div_up(count, threads) + 1.5 * MEETING_NS < stepwise_ns ? count : 0;
}

/* ---- Whether they can be ---- */

/* The symbol of an input's first axis, or -1 if all rows share the input. */
static int batch_symbol(const kiln_given *given) {
  const kiln_shape *shape = &given->carried.value->fact.shape;
  return shape->rank > 0 ? kiln_dim_symbol_index(shape->dims[0]) : -1;
}

/* 0 unless the inputs are all tensors, and agree. */
static size_t count_rows(const kiln_plan_request *request) {
  int64_t rows = -1;
  for (const kiln_given *in = request->given; in < request->given + request->given_count; in++) {
    if (!in->carried.is_shaped) return 0;
    if (batch_symbol(in) < 0) continue;
    if (rows >= 0 && rows != in->view.shape[0]) return 0;
    rows = in->view.shape[0];
  }
  return (size_t)KILN_MAX(rows, 0);
}

/* The proof of independence leaves out the conditions that a model checks. */
static bool is_plain_steps(const kiln_plan *plan) {
  for (const kiln_plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
    if (step->node->op == &kiln_op_require && step->step.phases[0].run) return false;
  return plan->is_last && !plan->turn_count && !plan->kept_bytes;
}

/* ---- Their plans ---- */

static bool never(void *user) {
  (void)user;
  return false;
}

static void release_plan(void *plan) { kiln_plan_release(plan); }

/* Leaves `*out` NULL if the model cannot run on so few rows. */
static kiln_status *plan_band(const kiln_draft *draft, size_t rows, kiln_plan **out) {
  kiln_plan_request request = *draft->request;
  kiln_given *given =
      kiln_arena_copy(draft->arena, request.given, request.given_count * sizeof *given);
  int64_t *bindings =
      kiln_arena_copy(draft->arena, request.bindings,
                      kiln_symbols_count(request.graph->symbols) * sizeof *bindings);
  for (kiln_given *in = given; in < given + request.given_count; in++) {
    if (batch_symbol(in) < 0) continue;
    in->view.shape[0] = bindings[batch_symbol(in)] = (int64_t)rows;
    in->view.pitch = kiln_view_columns(&in->view);
  }
  request.given = given;
  request.bindings = bindings;
  request.threads = 1;
  request.yielding = (kiln_yielding){never};

  kiln_draft *band;
  KILN_TRY(kiln_draft_create(&request, &band));
  kiln_status *status = kiln_draft_continue(band, out);
  kiln_draft_destroy(band);
  if (*out) kiln_arena_defer(draft->plan->arena, release_plan, *out);
  if (*out && !is_plain_steps(*out)) *out = NULL;
  if (kiln_status_code(status) == KILN_RESOURCE_EXHAUSTED) return status;
  kiln_status_free(status);
  return NULL;
}

static size_t *measure_rows(const kiln_draft *draft, size_t rows) {
  const kiln_plan_request *request = draft->request;
  const kiln_plan *plan = draft->plan;
  size_t *bytes = KILN_NEW(plan->arena, size_t, request->graph->value_count);
  for (const kiln_given *in = request->given; in < request->given + request->given_count; in++)
    if (batch_symbol(in) >= 0) bytes[in->carried.value->id] = kiln_view_bytes(&in->view) / rows;
  for (const kiln_exit *exit = plan->exits; exit < plan->exits + plan->exit_count; exit++)
    bytes[exit->value->id] = kiln_view_bytes(&exit->operand.view) / rows;
  return bytes;
}

kiln_status *kiln_draft_bands(const kiln_draft *draft) {
  const kiln_plan_request *request = draft->request;
  kiln_plan *plan = draft->plan;
  if (!request->has_independent_rows || request->threads == 1 || !request->kernels) return NULL;
  kiln_bands bands = {.rows = count_rows(request)};
  if (bands.rows < 2 || !is_plain_steps(plan)) return NULL;
  bands.count = count_bands(request, plan, bands.rows);
  if (!bands.count) return NULL;

  bands.row_bytes = measure_rows(draft, bands.rows);
  size_t block_bytes = 0;
  for (size_t i = 0; i < (bands.rows % bands.count ? 2 : 1); i++) {
    KILN_TRY(plan_band(draft, bands.rows / bands.count + i, &bands.plans[i]));
    if (!bands.plans[i]) return NULL;
    bands.block_offset =
        KILN_MAX(bands.block_offset, kiln_round_up(bands.plans[i]->scratch_bytes, KILN_CACHE_LINE));
    block_bytes = KILN_MAX(block_bytes, bands.plans[i]->block_bytes);
    plan->bytes += bands.plans[i]->bytes;
  }
  plan->bands = kiln_arena_copy(plan->arena, &bands, sizeof bands);
  plan->scratch_bytes = KILN_MAX(plan->scratch_bytes, bands.block_offset + block_bytes);
  plan->width = KILN_MAX(plan->width, KILN_MIN(bands.count, (size_t)request->threads));
  return NULL;
}
