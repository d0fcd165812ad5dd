/* Takes a run through its plans, one phase at a time. */
#include <string.h>

#include "runtime/bands.h"
#include "runtime/run.h"

/* ---- Stretches ---- */

/* Tells the stock and the strings how much of the run's limit is left to them. */
static void share_budget(kiln_run *run) {
  const size_t limit = run->model->max_run_bytes;
  run->workspace->stock.beside = kiln_run_other_bytes(run);
  run->characters.limit = limit - KILN_MIN(kiln_run_bytes(run) - run->characters.used, limit);
}

static kiln_status *make_room(kiln_run *run, const kiln_plan *plan) {
  const bool is_first = !run->width;
  KILN_TRY(kiln_check_run_bytes(kiln_run_bytes(run) - KILN_MIN(run->block_bytes, plan->block_bytes),
                                plan->run_bytes, run->model->max_run_bytes));
  if (is_first || plan->block_bytes > run->block_bytes) {
    KILN_TRY(kiln_block_fit(&run->model->blocks, &run->workspace->block, plan->block_bytes));
    run->block_bytes = plan->block_bytes;
  }
  const size_t scratch_bytes = kiln_run_scratch_bytes(run, plan);
  if (plan->width <= run->width && scratch_bytes <= run->scratch_bytes) return NULL;
  run->width = KILN_MAX(run->width, plan->width);
  run->scratch_bytes = KILN_MAX(run->scratch_bytes, scratch_bytes);
  return kiln_pool_prepare(run->model->context->pool, &run->job, run->width, run->scratch_bytes);
}

static kiln_status *give_storage(kiln_run *run, const kiln_exit *exit) {
  kiln_datum **held = &run->frame->registers[exit->value->id].held;
  if (exit->port == KILN_NO_PORT)
    return kiln_datum_tensor(&run->workspace->stock, &exit->operand.view, held);
  KILN_TRY(kiln_output_prepare(run, (size_t)exit->port, &exit->operand.view));
  *held = kiln_datum_retain(&run->deliveries[exit->port].held);
  return NULL;
}

static kiln_status *begin_steps(kiln_run *run) {
  const kiln_plan *plan = run->frame->plan;
  KILN_TRY(make_room(run, plan));
  run->workspace->stock.beside = kiln_run_other_bytes(run);
  for (const kiln_exit *exit = plan->exits; exit < plan->exits + plan->exit_count; exit++)
    if (exit->has_storage) KILN_TRY(give_storage(run, exit));
  share_budget(run);
  run->bases[KILN_BASE_BLOCK] = run->workspace->block.data;
  kiln_buffer *kept = atomic_load_explicit(&plan->kept, memory_order_acquire);
  run->skips_steady = kept != NULL;
  run->bases[KILN_BASE_KEPT] =
      kept ? kiln_buffer_data(kept)
           : run->bases[KILN_BASE_BLOCK] + (plan->block_bytes - plan->kept_bytes);
  run->stage = plan->bands ? KILN_BANDING : KILN_STEPPING;
  return NULL;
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
  kiln_plan_cache_keep(kiln_run_plan_cache(run), plan, copy);
}

static kiln_status *hold_exit(kiln_run *run, const kiln_exit *exit) {
  kiln_register *registers = run->frame->registers, *place = &registers[exit->value->id];
  kiln_view view = exit->operand.view;
  view.data = kiln_run_address(run, &exit->operand);
  place->certainty = exit->certainty;
  if (!exit->has_storage) {
    const int base = exit->operand.base;
    return kiln_datum_view(&run->workspace->stock, &view,
                           base == KILN_BASE_NONE ? NULL : registers[base - KILN_BASE_HELD].held,
                           &place->held);
  }
  if (run->stage != KILN_BANDING && view.data != place->held->view.data)
    memcpy(place->held->view.data, view.data, kiln_view_bytes(&view));
  return NULL;
}

static kiln_status *end_steps(kiln_run *run) {
  kiln_frame *frame = run->frame;
  kiln_plan *plan = frame->plan;
  if (plan->kept_bytes && run->reuses_plan && !plan->kept) keep_steady_results(run, plan);
  run->workspace->stock.beside = kiln_run_other_bytes(run);
  for (size_t i = 0; i < plan->exit_count; i++) KILN_TRY(hold_exit(run, &plan->exits[i]));
  for (size_t i = 0; i < plan->spent_count; i++)
    kiln_run_drop(run, &frame->registers[plan->spent[i]->id]);
  frame->next_turn = 0;
  run->stage = KILN_TURNING;
  return NULL;
}

/* ---- Steps ---- */

/* A band's error would count places from the band's first row, so the steps find it again. */
static kiln_status *end_bands(kiln_run *run) {
  if (run->timeline.serial) kiln_timeline_end_bands(run);
  if (atomic_load_explicit(&run->band_failed, memory_order_relaxed)) {
    run->stage = KILN_STEPPING;
    return NULL;
  }
  if (run->profile) kiln_profile_bands(run);
  return end_steps(run);
}

/* Moves on to the first phase of the step from `at->phase` that has tiles, and returns how many. */
static size_t find_phase(kiln_position *at) {
  const kiln_phase *phases = at->step->step.phases;
  for (at->round = 0; at->phase < KILN_MAX_PHASES && phases[at->phase].run; at->phase++)
    if (phases[at->phase].tiles) return phases[at->phase].tiles;
  return 0;
}

/* Returns the number of tiles in the stretch's next phase, or 0 at its end. */
static size_t enter_phase(kiln_run *run) {
  const kiln_plan *plan = run->frame->plan;
  kiln_position *at = &run->position;
  size_t tiles = 0;
  if (at->step) {
    const kiln_phase *phase = &at->step->step.phases[at->phase];
    if (++at->round < phase->rounds) return phase->tiles;
    at->phase++;
    tiles = find_phase(at);
  }
  while (!tiles) {
    if (at->step && run->profile)
      kiln_profile_leave_step(run, at->step, run->bases[KILN_BASE_BLOCK]);
    *at = (kiln_position){at->step ? at->step + 1 : plan->steps};
    if (at->step == plan->steps + plan->step_count) {
      at->step = NULL;
      break;
    }
    if (run->profile) kiln_profile_step(run, at->step);
    if (!kiln_run_skips(run, at->step)) tiles = find_phase(at);
  }
  return tiles;
}

/* Goes on until a phase has tiles, the run ends, or it should yield. */
static kiln_status *proceed(kiln_run *run, uint32_t *tiles) {
  if (!run->workspace) {
    KILN_TRY(kiln_run_take_workspace(run));
    KILN_TRY(kiln_run_enter_graph(run));
  }
  for (;;) {
    if (run->stage == KILN_PLANNING) {
      KILN_TRY(kiln_run_next_plan(run));
      if (run->draft) break;
      KILN_TRY(begin_steps(run));
      if (run->stage == KILN_BANDING) {
        *tiles = (uint32_t)run->frame->plan->bands->count;
        return NULL;
      }
    }
    if (run->stage == KILN_BANDING) KILN_TRY(end_bands(run));
    if (run->stage == KILN_STEPPING) {
      *tiles = (uint32_t)enter_phase(run);
      if (*tiles) return NULL;
      KILN_TRY(end_steps(run));
    }
    const kiln_frame *frame = run->frame;
    if (frame->next_turn < frame->plan->turn_count) {
      KILN_TRY(kiln_run_take_turn(run));
    } else if (!frame->plan->is_last) {
      run->stage = KILN_PLANNING;
    } else if (!frame->outer) {
      return kiln_outputs_deliver(run);
    } else {
      /* A loop may never end, and have no tiles either. */
      KILN_TRY(kiln_run_leave_body(run));
      if (kiln_pool_should_yield(run->model->context->pool, &run->job)) break;
    }
  }
  *tiles = 1;
  return NULL;
}

static kiln_status *advance(kiln_job *job, uint32_t *tiles) {
  kiln_run *run = (kiln_run *)job;
  kiln_status *status = proceed(run, tiles);
  return status ? kiln_run_blame_bodies(run, status) : NULL;
}

static kiln_status *run_tile(kiln_job *job, uint32_t index, void *scratch) {
  kiln_run *run = (kiln_run *)job;
  if (run->position.step) {
    kiln_status *status = kiln_run_tile(run, index, scratch);
    return status ? kiln_run_blame_bodies(run, status) : NULL;
  }
  if (run->stage != KILN_BANDING) return NULL; /* the tile only lets the pool move the seat */
  kiln_status *status = kiln_run_band(run, index, scratch);
  if (status) atomic_store_explicit(&run->band_failed, true, memory_order_relaxed);
  kiln_status_free(status);
  return NULL;
}

void kiln_run_prepare_job(kiln_run *run) {
  run->block_bytes = run->width = run->scratch_bytes = run->output_bytes = 0;
  run->position.step = NULL;
  atomic_store_explicit(&run->band_failed, false, memory_order_relaxed);
  run->job =
      (kiln_job){.advance = advance, .run_tile = run_tile, .width = kiln_run_first_width(run)};
}
