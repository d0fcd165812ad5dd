/* Takes a run through its plans, one phase at a time. */
#include "runtime/run.h"

static kiln_plan *current_plan(const kiln_run *run) { return run->plans[run->plan_count - 1]; }

/* ---- Stretches ---- */

static kiln_status *add_plan(kiln_run *run, const kiln_given *given, size_t given_count) {
  kiln_model *model = run->model;
  const kiln_plan_request request = {.graph = model->graph,
                                     .allocator = &model->context->allocator,
                                     .kernels = model->context->kernels,
                                     .threads = model->context->threads,
                                     .packs = &model->packs,
                                     .bindings = run->bindings,
                                     .given = given,
                                     .given_count = given_count,
                                     .wanted = run->wanted,
                                     .max_run_bytes = model->max_run_bytes,
                                     .used_bytes = run->used_bytes};
  KILN_TRY(kiln_plan_create(&request, &run->plans[run->plan_count]));
  run->plan_count++;
  return NULL;
}

static bool find_cached_plan(kiln_run *run) {
  run->plans[0] = kiln_plan_cache_find(&run->model->plans, run->key);
  run->plan_count = run->plans[0] != NULL;
  return run->plan_count;
}

static kiln_status *plan_first_stretch(kiln_run *run) {
  /* Another run may have made the plan while this one was waiting. */
  if (find_cached_plan(run)) return NULL;
  KILN_TRY(add_plan(run, run->inputs, run->model->graph->input_count));
  kiln_plan_cache_add(&run->model->plans, run->key, run->plans[0]);
  return NULL;
}

/* This plan sees the run's data, so it serves no other run. */
static kiln_status *plan_next_stretch(kiln_run *run) {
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
  kiln_status *status = add_plan(run, given, plan->carried_count);
  kiln_free(allocator, given, bytes);
  return status;
}

static kiln_status *begin_stretch(kiln_run *run) {
  const kiln_plan *plan = current_plan(run);
  for (size_t i = 0; i < plan->result_count; i++)
    KILN_TRY(kiln_output_prepare(run, &plan->results[i]));
  KILN_TRY(kiln_run_push_stretch(run, plan->block_bytes));
  run->bases[KILN_BASE_BLOCK] = run->stretch->block.data;
  run->used_bytes += plan->run_bytes;
  run->next_step = 0;
  return kiln_pool_prepare(run->model->context->pool, &run->job, plan->width, plan->scratch_bytes);
}

/* ---- Steps ---- */

static void enter_step(kiln_run *run, const kiln_plan_step *step) {
  run->step = step;
  run->next_phase = 0;
  if (run->profile) kiln_profile_enter(run);
  if (!step->step.phases[0].run) return;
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
  if (!run->plan_count) KILN_TRY(plan_first_stretch(run));
  if (!run->stretch) KILN_TRY(begin_stretch(run));
  while (!(*tiles = (uint32_t)enter_phase(run))) {
    const kiln_plan *plan = current_plan(run);
    for (size_t i = 0; i < plan->result_count; i++)
      KILN_TRY(kiln_output_deliver(run, &plan->results[i]));
    if (plan->is_last) break;
    KILN_TRY(plan_next_stretch(run));
    KILN_TRY(begin_stretch(run));
  }
  return NULL;
}

static kiln_status *run_tile(kiln_job *job, uint32_t index, void *scratch) {
  const kiln_run *run = (const kiln_run *)job;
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
  run->call = (kiln_call){.in = run->views, .allocator = &context->allocator};
  run->tile = (kiln_tile){.call = &run->call, .kernels = context->kernels};
  run->job = (kiln_job){.advance = advance,
                        .run_tile = run_tile,
                        .width = find_cached_plan(run) ? run->plans[0]->width : 1};
}
