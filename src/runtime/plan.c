#include "runtime/draft.h"

size_t kiln_most_operands(const kiln_graph *graph) {
  size_t most = 0;
  for (const kiln_node *node = graph->first; node; node = node->next)
    most = KILN_MAX(most, (size_t)kiln_operand_count(node));
  return most;
}

kiln_status *kiln_blame_node(kiln_status *status, const kiln_node *node) {
  return kiln_status_wrap(status, "node '%s' (%s)", node->name, node->op->name);
}

kiln_status *kiln_check_run_bytes(size_t used, size_t more, size_t limit) {
  const size_t total = kiln_size_add_saturated(used, more);
  if (total <= limit) return NULL;
  return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                     "these inputs need at least %zu bytes of memory, but the limit for one run "
                     "(max_run_bytes) is %zu",
                     total, limit);
}

static kiln_status *copy_step(kiln_plan *plan, const kiln_draft_step *from, kiln_plan_step *to) {
  const int count = kiln_operand_count(from->node);
  *to = (kiln_plan_step){
      .node = from->node,
      .step = from->is_view ? (kiln_step){.kernel = "view"} : from->step,
      .operands = KILN_NEW(plan->arena, kiln_plan_operand, (size_t)count),
      .workspace_offset = from->workspace.offset,
      .earlier_links = from->earlier_links,
      .is_steady = from->is_steady,
  };
  for (int i = 0; i < count; i++)
    to->operands[i] =
        from->in[i] ? from->in[i]->operand : (kiln_plan_operand){.base = KILN_BASE_NONE};
  plan->scratch_bytes = KILN_MAX(plan->scratch_bytes, to->step.scratch_bytes);
  for (int i = 0; i < KILN_MAX_PHASES && to->step.phases[i].run; i++)
    plan->width = KILN_MAX(plan->width, to->step.phases[i].tiles);
  if (plan->width <= UINT32_MAX) return NULL;
  return kiln_blame_node(kiln_errorf(KILN_RESOURCE_EXHAUSTED, "the work is too large"), from->node);
}

static kiln_exit exit_of(const kiln_slot *slot) {
  const kiln_plan_operand *operand = &slot->operand;
  const bool is_constant = operand->base == KILN_BASE_NONE && !slot->buffer;
  const bool is_view =
      operand->base >= KILN_BASE_HELD && operand->base != kiln_held_base(slot->value);
  kiln_exit exit = {slot->value, *operand, slot->port != KILN_NO_PORT || !(is_constant || is_view),
                    slot->port};
  if (!exit.has_storage && is_constant)
    exit.certainty = KILN_CONSTANT;
  else if (slot->fixed && kiln_view_count(&operand->view) <= KILN_MAX_SYMBOLIC &&
           operand->view.type != KILN_STRING)
    exit.certainty = KILN_FIXED;
  return exit;
}

static kiln_status *copy_exits(const kiln_draft *draft) {
  kiln_plan *plan = draft->plan;
  plan->run_bytes = plan->block_bytes;
  plan->exit_count = draft->exit_count;
  plan->exits = KILN_NEW(plan->arena, kiln_exit, plan->exit_count);
  for (size_t i = 0; i < plan->exit_count; i++) {
    plan->exits[i] = exit_of(draft->exits[i]);
    if (plan->exits[i].has_storage)
      plan->run_bytes = kiln_size_add_saturated(plan->run_bytes, draft->exits[i]->bytes);
  }
  return kiln_draft_check_budget(draft, plan->run_bytes);
}

static void release_kept(void *plan) { kiln_buffer_release(((kiln_plan *)plan)->kept); }

static kiln_status *make_plan(void *argument) {
  kiln_draft *draft = argument;
  kiln_plan *plan = draft->plan;
  KILN_TRY(kiln_draft_steps(draft));
  if (!draft->has_steps) return NULL;
  kiln_draft_exits(draft);
  kiln_draft_drop_dead_steps(draft);
  kiln_draft_steady(draft);
  kiln_draft_chains(draft);
  KILN_TRY(kiln_draft_storage(draft));
  kiln_arena_defer(plan->arena, release_kept, plan);
  plan->step_count = draft->step_count;
  plan->steps = KILN_NEW(plan->arena, kiln_plan_step, plan->step_count);
  for (size_t i = 0; i < plan->step_count; i++)
    KILN_TRY(copy_step(plan, &draft->steps[i], &plan->steps[i]));
  plan->width = KILN_MIN(plan->width, (size_t)draft->request->threads);
  KILN_TRY(copy_exits(draft));
  KILN_TRY(kiln_draft_bands(draft));
  const kiln_plan_key key = draft->request->key;
  plan->key = (kiln_plan_key){
      kiln_arena_copy(plan->arena, key.words, key.count * sizeof *key.words), key.count};
  plan->bytes += kiln_arena_size(plan->arena);
  return NULL;
}

static kiln_status *guard_draft(void *argument) {
  kiln_draft *draft = argument;
  return kiln_arena_guard(draft->arena, make_plan, draft);
}

kiln_status *kiln_draft_continue(kiln_draft *draft, kiln_plan **out) {
  *out = NULL;
  KILN_TRY(kiln_arena_guard(draft->plan->arena, guard_draft, draft));
  if (draft->has_steps) *out = kiln_plan_retain(draft->plan);
  return NULL;
}

typedef struct new_draft {
  const kiln_plan_request *request;
  kiln_arena *arena;
  kiln_draft *draft;
} new_draft;

static void release_plan(void *plan) { kiln_plan_release(plan); }

static kiln_status *start_draft(void *argument) {
  new_draft *n = argument;
  kiln_plan_request *request = kiln_arena_copy(n->arena, n->request, sizeof *request);
  n->draft = KILN_NEW(n->arena, kiln_draft, 1);

  kiln_arena *arena;
  KILN_TRY(kiln_arena_create(request->allocator, &arena));
  kiln_plan *plan = kiln_arena_try_alloc(arena, 1, sizeof *plan);
  if (!plan) {
    kiln_arena_destroy(arena);
    return kiln_out_of_memory();
  }
  *plan = (kiln_plan){.references = 1, .arena = arena, .width = 1};
  kiln_arena_defer(n->arena, release_plan, plan);
  *n->draft = (kiln_draft){request, n->arena, plan};
  return NULL;
}

kiln_status *kiln_draft_create(const kiln_plan_request *request, kiln_draft **out) {
  *out = NULL;
  new_draft n = {request};
  KILN_TRY(kiln_arena_create(request->allocator, &n.arena));
  kiln_status *status = kiln_arena_guard(n.arena, start_draft, &n);
  if (status)
    kiln_arena_destroy(n.arena);
  else
    *out = n.draft;
  return status;
}

void kiln_draft_destroy(kiln_draft *draft) {
  if (draft) kiln_arena_destroy(draft->arena);
}
