/* Runs the tiles of steps, and whole bands. Each thread works out the addresses for itself, from
 * the plan, so it need not fetch them from the cache of the thread that started the phase. */
#include "base/clock.h"
#include "runtime/bands.h"
#include "runtime/chain.h"
#include "runtime/run.h"

/* A thread's scratch starts with the views of a step's operands. */
static size_t view_bytes(const kiln_run *run) {
  const size_t in_chain = (size_t)KILN_MAX_LINKS * KILN_LINK_OPERANDS;
  return kiln_round_up(KILN_MAX(run->model->routines.most_operands, in_chain) * sizeof(kiln_view),
                       KILN_CACHE_LINE);
}

size_t kiln_run_scratch_bytes(const kiln_run *run, const kiln_plan *plan) {
  return view_bytes(run) + plan->scratch_bytes;
}

/* Where a band's tensors lie. */
typedef struct band {
  char *block;
  const size_t *row_bytes;
  size_t first_row;
} band;

/* `b` is NULL for the whole batch. */
static char *address(const kiln_run *run, const band *b, const kiln_plan_operand *operand) {
  if (!b || operand->base == KILN_BASE_NONE) return kiln_run_address(run, operand);
  if (operand->base == KILN_BASE_BLOCK) return b->block + operand->offset;
  return (char *)kiln_run_address(run, operand) +
         b->first_row * b->row_bytes[operand->base - KILN_BASE_HELD];
}

/* All that the step's tiles share. It points to `call`. */
static kiln_tile first_tile(kiln_run *run, const band *b, const kiln_plan_step *step, void *scratch,
                            kiln_call *call) {
  const kiln_node *node = step->node;
  const kiln_context *context = run->model->context;
  kiln_view *views = scratch;
  for (const kiln_plan_step *link = step - step->earlier_links; link <= step; link++) {
    kiln_view *to = views + (step - link) * KILN_LINK_OPERANDS;
    for (int i = 0; i < kiln_operand_count(link->node); i++) {
      to[i] = link->operands[i].view;
      to[i].data = address(run, b, &link->operands[i]);
    }
  }
  *call =
      (kiln_call){node, views, views + node->input_count, &context->allocator, &run->characters};
  return (kiln_tile){
      .call = call,
      .kernels = context->kernels,
      .params = step->step.params,
      .scratch = (char *)scratch + view_bytes(run),
      .workspace = (b ? b->block : run->bases[KILN_BASE_BLOCK]) + step->workspace_offset};
}

kiln_status *kiln_run_tile(kiln_run *run, size_t index, void *scratch) {
  const kiln_position at = run->position;
  const kiln_phase *phase = &at.step->step.phases[at.phase];
  kiln_call call;
  kiln_tile tile = first_tile(run, NULL, at.step, scratch, &call);
  tile.index = index;
  tile.count = phase->tiles;
  tile.round = at.round;
  kiln_status *status = phase->run(&tile);
  return status ? kiln_blame_node(status, call.node) : NULL;
}

static kiln_status *run_whole_step(kiln_run *run, const band *b, const kiln_plan_step *step,
                                   void *scratch) {
  if (!step->step.phases[0].run) return NULL;
  const uint64_t start_ns = run->timeline.serial ? kiln_now_ns() : 0;
  size_t tiles = 0;
  kiln_call call;
  kiln_tile tile = first_tile(run, b, step, scratch, &call);
  for (int i = 0; i < KILN_MAX_PHASES && step->step.phases[i].run; i++) {
    const kiln_phase *phase = &step->step.phases[i];
    tile.count = phase->tiles;
    for (tile.round = 0; tile.round < kiln_phase_rounds(phase); tile.round++)
      for (tile.index = 0; tile.index < tile.count; tile.index++) KILN_TRY(phase->run(&tile));
    tiles += tile.round * tile.count;
  }
  if (start_ns) kiln_timeline_add_band(run, step, start_ns, tiles);
  return NULL;
}

kiln_status *kiln_run_band(kiln_run *run, size_t index, void *scratch) {
  const kiln_bands *bands = run->frame->plan->bands;
  const kiln_range rows = kiln_split(bands->rows, bands->count, index);
  const kiln_plan *plan = kiln_band_plan(bands, rows);
  const band b = {(char *)scratch + view_bytes(run) + bands->block_offset, bands->row_bytes,
                  rows.begin};
  const bool is_timed = run->profile && index == 0;
  for (const kiln_plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (is_timed) kiln_profile_step(run, step);
    KILN_TRY(run_whole_step(run, &b, step, scratch));
    if (is_timed) kiln_profile_leave_step(run, step, b.block);
  }
  for (const kiln_exit *exit = plan->exits; exit < plan->exits + plan->exit_count; exit++) {
    char *to = address(run, &b, &(kiln_plan_operand){.base = kiln_held_base(exit->value)});
    const char *from = address(run, &b, &exit->operand);
    if (to != from) memcpy(to, from, kiln_view_bytes(&exit->operand.view));
  }
  return NULL;
}
