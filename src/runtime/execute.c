/* Takes a run through its plans, one phase at a time. */
#include <string.h>

#include "runtime/run.h"

static kiln_plan *current_plan(const kiln_run *run) { return run->plans[run->plan_count - 1]; }

/* ---- Stretches ---- */

static bool should_yield(void *user) {
  const kiln_run *run = user;
  return kiln_pool_should_yield(run->model->context->pool, &run->job);
}

static kiln_status *start_draft(kiln_run *run, const kiln_given *given, size_t given_count) {
  kiln_model *model = run->model;
  const kiln_plan_request request = {.graph = model->graph,
                                     .allocator = &model->context->allocator,
                                     .kernels = model->context->kernels,
                                     .threads = model->threads,
                                     .packs = &model->packs,
                                     .bindings = run->bindings,
                                     .given = given,
                                     .given_count = given_count,
                                     .wanted = run->wanted,
                                     .max_run_bytes = model->max_run_bytes,
                                     .used_bytes = run->used_bytes + run->characters.used,
                                     .is_reusable = !run->plan_count,
                                     .yielding = {should_yield, run}};
  return kiln_draft_create(&request, &run->draft);
}

static bool find_cached_plan(kiln_run *run) {
  run->plans[0] = kiln_plan_cache_find(&run->model->plans, run->key);
  run->reuses_plan = run->plans[0] != NULL;
  run->plan_count = run->reuses_plan;
  return run->reuses_plan;
}

/* This plan sees the run's data, so it serves no other run. */
static kiln_status *draft_next_stretch(kiln_run *run) {
  const kiln_plan *plan = current_plan(run);
  const kiln_allocator *allocator = &run->model->context->allocator;
  const size_t bytes = plan->carried_count * sizeof(kiln_given);
  kiln_given *given = kiln_alloc(allocator, bytes);
  if (!given) return kiln_out_of_memory();
  for (size_t i = 0; i < plan->carried_count; i++) {
    given[i] = plan->carried[i];
    given[i].operand.view.data = kiln_run_address(run, &given[i].operand);
    given[i].operand.base = KILN_BASE_NONE;
  }
  kiln_status *status = start_draft(run, given, plan->carried_count);
  kiln_free(allocator, given, bytes);
  return status;
}

static kiln_status *begin_stretch(kiln_run *run) {
  const kiln_plan *plan = current_plan(run);
  for (size_t i = 0; i < plan->result_count; i++)
    KILN_TRY(kiln_output_prepare(run, &plan->results[i]));
  KILN_TRY(kiln_run_push_stretch(run, plan->block_bytes));
  run->bases[KILN_BASE_BLOCK] = run->stretch->block.data;
  kiln_buffer *kept = atomic_load_explicit(&plan->kept, memory_order_acquire);
  run->skips_steady = kept != NULL;
  run->bases[KILN_BASE_KEPT] =
      kept ? kiln_buffer_data(kept)
           : run->bases[KILN_BASE_BLOCK] + (plan->block_bytes - plan->kept_bytes);
  run->used_bytes += plan->run_bytes;
  run->characters.limit =
      run->model->max_run_bytes - KILN_MIN(run->used_bytes, run->model->max_run_bytes);
  run->next_step = 0;
  return kiln_pool_prepare(run->model->context->pool, &run->job, plan->width, plan->scratch_bytes);
}

/* Leaves the draft in place if planning gave way. */
static kiln_status *continue_draft(kiln_run *run) {
  kiln_plan *plan;
  KILN_TRY(kiln_draft_continue(run->draft, &plan));
  if (!plan) return NULL;
  kiln_draft_destroy(run->draft);
  run->draft = NULL;
  if (!run->plan_count) kiln_plan_cache_add(&run->model->plans, run->key, plan);
  run->plans[run->plan_count++] = plan;
  return begin_stretch(run);
}

/* Without the memory, later runs compute them again. */
static void keep_steady_results(kiln_run *run, kiln_plan *plan) {
  kiln_buffer *copy;
  kiln_status *status =
      kiln_buffer_create(&run->model->context->allocator, plan->kept_bytes, &copy);
  if (status) {
    kiln_status_free(status);
    return;
  }
  memcpy(kiln_buffer_data(copy), run->bases[KILN_BASE_KEPT], plan->kept_bytes);
  kiln_plan_cache_keep(&run->model->plans, plan, copy);
}

static kiln_status *end_stretch(kiln_run *run) {
  kiln_plan *plan = current_plan(run);
  if (plan->kept_bytes && run->reuses_plan && !plan->kept) keep_steady_results(run, plan);
  for (size_t i = 0; i < plan->result_count; i++)
    KILN_TRY(kiln_output_deliver(run, &plan->results[i]));
  return plan->is_last ? NULL : draft_next_stretch(run);
}

/* ---- Steps ---- */

static void enter_step(kiln_run *run, const kiln_plan_step *step) {
  run->step = step;
  run->next_phase = 0;
  if (run->profile) kiln_profile_enter(run);
  if (kiln_run_skips(run, step)) run->next_phase = KILN_MAX_PHASES;
  if (!step->step.phases[0].run || run->next_phase) return;
  const kiln_node *node = step->node;
  for (int i = 0; i < kiln_operand_count(node); i++) {
    run->views[i] = step->operands[i].view;
    run->views[i].data = kiln_run_address(run, &step->operands[i]);
  }
  run->call.node = node;
  run->call.out = run->views + node->input_count;
  run->tile.params = step->step.params;
  run->tile.workspace = run->bases[KILN_BASE_BLOCK] + step->workspace_offset;
}

/* Returns the number of tiles in the stretch's next phase, or 0 at its end. */
static size_t enter_phase(kiln_run *run) {
  for (const kiln_plan *plan = current_plan(run);;) {
    while (run->step && run->next_phase < KILN_MAX_PHASES) {
      run->phase = &run->step->step.phases[run->next_phase++];
      if (!run->phase->run) break;
      if (run->phase->tiles) return run->phase->tiles;
    }
    if (run->step && run->profile) kiln_profile_leave(run);
    run->step = NULL;
    if (run->next_step == plan->step_count) return 0;
    enter_step(run, &plan->steps[run->next_step++]);
  }
}

static kiln_status *advance(kiln_job *job, uint32_t *tiles) {
  kiln_run *run = (kiln_run *)job;
  /* Another run may have made the plan while this one was waiting. */
  if (!run->plan_count && !run->draft && !find_cached_plan(run))
    KILN_TRY(start_draft(run, run->inputs, run->model->graph->input_count));
  if (!run->stretch && !run->draft) KILN_TRY(begin_stretch(run));
  do {
    if (run->draft) KILN_TRY(continue_draft(run));
    *tiles = run->draft ? 1 : (uint32_t)enter_phase(run);
    if (*tiles) return NULL;
    KILN_TRY(end_stretch(run));
  } while (run->draft);
  return NULL;
}

static kiln_status *run_tile(kiln_job *job, uint32_t index, void *scratch) {
  const kiln_run *run = (const kiln_run *)job;
  if (run->draft) return NULL; /* the tile only lets the pool move the seat */
  kiln_tile tile = run->tile;
  tile.index = index;
  tile.count = run->phase->tiles;
  tile.scratch = scratch;
  kiln_status *status = run->phase->run(&tile);
  return status ? kiln_blame_node(status, run->call.node) : NULL;
}

void kiln_run_prepare_job(kiln_run *run) {
  kiln_context *context = run->model->context;
  run->used_bytes = 0;
  run->step = NULL;
  run->call = (kiln_call){
      .in = run->views, .allocator = &context->allocator, .characters = &run->characters};
  run->tile = (kiln_tile){.call = &run->call, .kernels = context->kernels};
  run->job = (kiln_job){.advance = advance,
                        .run_tile = run_tile,
                        .width = find_cached_plan(run) ? run->plans[0]->width : 1};
}
