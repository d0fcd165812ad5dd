/* Runs and activation blocks are recycled, so that a run that has a plan allocates nothing. */
#include "runtime/run.h"

/* Only runs that compute hold a block, but callers may hold many more for their outputs. */
static size_t most_spare_stretches(const kiln_model *model) {
  return (size_t)model->context->threads + 2;
}
static size_t most_spare_runs(const kiln_model *model) { return 8 * most_spare_stretches(model); }

typedef struct new_run {
  kiln_model *model;
  kiln_arena *arena;
  kiln_run *run;
} new_run;

static kiln_status *allocate_run(void *argument) {
  new_run *n = argument;
  kiln_arena *arena = n->arena;
  const kiln_graph *graph = n->model->graph;
  const size_t inputs = graph->input_count, outputs = graph->output_count;
  n->run = KILN_NEW(arena, kiln_run, 1);
  *n->run = (kiln_run){
      .model = n->model,
      .arena = arena,
      .inputs = KILN_NEW(arena, kiln_given, inputs),
      .deliveries = KILN_NEW(arena, kiln_delivery, outputs),
      .wanted = KILN_NEW(arena, bool, outputs),
      .bindings = KILN_NEW(arena, int64_t, kiln_symbols_count(graph->symbols)),
      .bases = KILN_NEW(arena, char *, (size_t)kiln_output_base(graph, outputs)),
      .key_words = KILN_NEW(arena, int64_t, inputs * (1 + KILN_MAX_RANK) + outputs),
      /* Each stretch after the first plans at least one node. */
      .plans = KILN_NEW(arena, kiln_plan *, 1 + graph->node_count),
      .views = KILN_NEW(arena, kiln_view, n->model->most_operands),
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
  atomic_fetch_add_explicit(&model->references, 1, memory_order_relaxed);
  return NULL;
}

void kiln_run_recycle(kiln_run *run) {
  kiln_model *model = run->model;
  while (run->plan_count) kiln_plan_release(run->plans[--run->plan_count]);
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

kiln_status *kiln_run_push_stretch(kiln_run *run, size_t bytes) {
  kiln_model *model = run->model;
  kiln_mutex_lock(&model->lock);
  kiln_stretch *stretch = model->spare_stretches;
  if (stretch) {
    model->spare_stretches = stretch->next;
    model->spare_stretch_count--;
  }
  kiln_mutex_unlock(&model->lock);
  if (!stretch) {
    stretch = kiln_alloc(model->blocks.allocator, sizeof *stretch);
    if (!stretch) return kiln_out_of_memory();
    *stretch = (kiln_stretch){0};
  }
  stretch->next = run->stretch;
  run->stretch = stretch;
  return kiln_block_fit(&model->blocks, &stretch->block, bytes);
}

static void free_stretches(kiln_model *model, kiln_stretch *first) {
  for (kiln_stretch *stretch = first, *next; stretch; stretch = next) {
    next = stretch->next;
    kiln_block_free(&model->blocks, &stretch->block);
    kiln_free(model->blocks.allocator, stretch, sizeof *stretch);
  }
}

void kiln_run_return_stretches(kiln_run *run) {
  kiln_model *model = run->model;
  kiln_draft_destroy(run->draft);
  run->draft = NULL;
  kiln_characters_clear(&run->characters);
  kiln_mutex_lock(&model->lock);
  while (run->stretch && model->spare_stretch_count < most_spare_stretches(model)) {
    kiln_stretch *stretch = run->stretch;
    run->stretch = stretch->next;
    stretch->next = model->spare_stretches;
    model->spare_stretches = stretch;
    model->spare_stretch_count++;
  }
  kiln_mutex_unlock(&model->lock);
  free_stretches(model, run->stretch);
  run->stretch = NULL;
}

void kiln_free_spares(kiln_model *model) {
  for (kiln_run *run = model->spare_runs, *next; run; run = next) {
    next = run->next_spare;
    destroy_run(run);
  }
  free_stretches(model, model->spare_stretches);
}
