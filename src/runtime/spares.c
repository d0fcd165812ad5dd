/* Runs and activation blocks are recycled, so that a run that has a plan allocates nothing. */
#include "runtime/foreign.h"

/* Only runs that compute hold a block, but callers may hold many more for their outputs. */
static size_t most_spare_workspaces(const kiln_model *model) {
  return (size_t)model->context->threads + 2;
}
static size_t most_spare_runs(const kiln_model *model) { return 8 * most_spare_workspaces(model); }

typedef struct new_run {
  kiln_model *model;
  kiln_arena *arena;
  kiln_run *run;
} new_run;

static kiln_frame *allocate_frames(kiln_arena *arena, const kiln_routines *routines) {
  kiln_frame *frames = KILN_NEW(arena, kiln_frame, routines->count);
  for (size_t i = 0; i < routines->count; i++) {
    frames[i].routine = &routines->list[i];
    frames[i].registers = KILN_NEW(arena, kiln_register, routines->list[i].graph->value_count);
  }
  return frames;
}

static kiln_status *allocate_run(void *argument) {
  new_run *n = argument;
  kiln_arena *arena = n->arena;
  const kiln_graph *graph = n->model->graph;
  const size_t inputs = graph->input_count, outputs = graph->output_count;
  n->run = KILN_NEW(arena, kiln_run, 1);
  *n->run = (kiln_run){
      .model = n->model,
      .arena = arena,
      .inputs = KILN_NEW(arena, kiln_input, inputs),
      .deliveries = KILN_NEW(arena, kiln_delivery, outputs),
      .wanted = KILN_NEW(arena, bool, outputs),
      .output_ports = KILN_NEW(arena, size_t, outputs),
      .bindings = KILN_NEW(arena, int64_t, kiln_symbols_count(graph->symbols)),
      .frames = allocate_frames(arena, &n->model->routines),
      .operands = KILN_NEW(arena, kiln_datum *, n->model->routines.most_operands),
      .outputs = KILN_NEW(arena, kiln_tensor, outputs),
  };
  kiln_characters_init(&n->run->characters, kiln_arena_allocator(arena));
  kiln_mutex_init(&n->run->lock);
  kiln_condition_init(&n->run->settled);
  return NULL;
}

static kiln_status *create_run(kiln_model *model, kiln_run **out) {
  new_run n = {.model = model};
  KILN_TRY(kiln_arena_create(&model->context->allocator, &n.arena));
  kiln_status *status = kiln_arena_guard(n.arena, allocate_run, &n);
  if (status)
    kiln_arena_destroy(n.arena);
  else
    *out = n.run;
  return status;
}

static void destroy_run(kiln_run *run) {
  for (size_t port = 0; port < run->model->graph->output_count; port++) {
    kiln_block_free(&run->model->blocks, &run->deliveries[port].storage);
    kiln_block_free(&run->model->blocks, &run->deliveries[port].characters);
  }
  kiln_block_free(&run->model->blocks, &run->items);
  kiln_block_free(&run->model->blocks, &run->listing);
  kiln_arena_destroy(run->rule_arena);
  kiln_characters_destroy(&run->characters);
  kiln_condition_destroy(&run->settled);
  kiln_mutex_destroy(&run->lock);
  kiln_arena_destroy(run->arena);
}

kiln_status *kiln_run_acquire(kiln_model *model, kiln_run **out) {
  kiln_mutex_lock(&model->lock);
  *out = model->spare_runs;
  if (*out) {
    model->spare_runs = (*out)->next_spare;
    model->spare_run_count--;
  }
  kiln_mutex_unlock(&model->lock);
  if (!*out) KILN_TRY(create_run(model, out));
  atomic_fetch_add_explicit(&model->original->references, 1, memory_order_relaxed);
  return NULL;
}

static void release_plans(kiln_run *run) {
  for (size_t i = 0; i < run->model->routines.count; i++) {
    kiln_plan **recent = run->frames[i].recent;
    for (size_t k = 0; k < KILN_RECENT_PLANS && recent[k]; k++) {
      kiln_plan_release(recent[k]);
      recent[k] = NULL;
    }
  }
}

void kiln_run_recycle(kiln_run *run) {
  kiln_model *model = run->model;
  release_plans(run);
  if (run->foreign) kiln_foreign_clear(run);
  if (run->timeline.serial) kiln_timeline_clear(run);
  kiln_status_free(run->status);
  run->status = NULL;
  run->released = false;

  kiln_mutex_lock(&model->lock);
  const bool kept = model->spare_run_count < most_spare_runs(model);
  if (kept) {
    run->next_spare = model->spare_runs;
    model->spare_runs = run;
    model->spare_run_count++;
  }
  kiln_mutex_unlock(&model->lock);
  if (!kept) destroy_run(run);
  kiln_model_release(model);
}

kiln_status *kiln_run_take_workspace(kiln_run *run) {
  kiln_model *model = run->model;
  kiln_mutex_lock(&model->lock);
  run->workspace = model->spare_workspaces;
  if (run->workspace) {
    model->spare_workspaces = run->workspace->next_spare;
    model->spare_workspace_count--;
  }
  kiln_mutex_unlock(&model->lock);
  if (!run->workspace) {
    run->workspace = kiln_alloc(model->blocks.allocator, sizeof *run->workspace);
    if (!run->workspace) return kiln_out_of_memory();
    *run->workspace = (kiln_workspace){.stock = {&model->blocks, model->max_run_bytes}};
  }
  run->workspace->stock.beside = 0;
  return NULL;
}

static void free_workspace(kiln_model *model, kiln_workspace *workspace) {
  kiln_block_free(&model->blocks, &workspace->block);
  kiln_stock_trim(&workspace->stock, 0);
  kiln_free(model->blocks.allocator, workspace, sizeof *workspace);
}

/* Only a run that failed has any. */
static void abandon_frames(kiln_run *run) {
  for (; run->frame; run->frame = run->frame->outer)
    for (size_t id = 0; id < run->frame->routine->graph->value_count; id++)
      kiln_run_drop(run, &run->frame->registers[id]);
}

void kiln_run_return_workspace(kiln_run *run) {
  kiln_model *model = run->model;
  kiln_workspace *workspace = run->workspace;
  kiln_draft_destroy(run->draft);
  run->draft = NULL;
  release_plans(run);
  if (!workspace) return;
  abandon_frames(run);
  kiln_characters_clear(&run->characters);
  kiln_stock_rest(&workspace->stock);
  run->workspace = NULL;
  kiln_mutex_lock(&model->lock);
  const bool kept = model->spare_workspace_count < most_spare_workspaces(model);
  if (kept) {
    workspace->next_spare = model->spare_workspaces;
    model->spare_workspaces = workspace;
    model->spare_workspace_count++;
  }
  kiln_mutex_unlock(&model->lock);
  if (!kept) free_workspace(model, workspace);
}

void kiln_free_spares(kiln_model *model) {
  for (kiln_run *run = model->spare_runs, *next; run; run = next) {
    next = run->next_spare;
    destroy_run(run);
  }
  for (kiln_workspace *workspace = model->spare_workspaces, *next; workspace; workspace = next) {
    next = workspace->next_spare;
    free_workspace(model, workspace);
  }
}
