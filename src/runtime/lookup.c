/* Finds the plan for what a run holds: among its own recent ones, in the model's cache, or by
 * making it. */
#include "ops/registry.h"
#include "runtime/run.h"

enum {
  MOST_RULE_BYTES = 256 * 1024,
  /* A kernel that is chosen by a list of sizes is worth a plan per list from this many elements. */
  LARGE_OUTPUT_ELEMENTS = 4096,
  LONGEST_LIST = 2 * KILN_MAX_RANK,
};

typedef struct lookup {
  kiln_run *run;
  kiln_frame *frame;
  const kiln_handover *handover;
  kiln_fact *gate_outputs;
  size_t gate_output_count;
  kiln_plan_key key;
} lookup;

/* Runs `body` under a guard of the rule arena, which is emptied now and then. */
static kiln_status *with_rule_arena(lookup *l, kiln_status *(*body)(void *)) {
  kiln_run *run = l->run;
  if (run->rule_arena && !l->gate_outputs && kiln_arena_size(run->rule_arena) > MOST_RULE_BYTES) {
    kiln_arena_destroy(run->rule_arena);
    run->rule_arena = NULL;
    run->rule_symbols = NULL;
  }
  if (!run->rule_arena)
    KILN_TRY(kiln_arena_create(&run->model->context->allocator, &run->rule_arena));
  return kiln_arena_guard(run->rule_arena, body, l);
}

/* ---- Gates ---- */

static void fix_lists(const lookup *l, const kiln_node *gate, const kiln_fact *out) {
  const kiln_view view = kiln_view_of(out);
  if (!gate->op->plan || gate->op == &kiln_op_slice ||
      kiln_view_count(&view) < LARGE_OUTPUT_ELEMENTS)
    return;
  for (int i = 1; i < gate->input_count; i++) {
    kiln_register *list = gate->inputs[i] ? &l->frame->registers[gate->inputs[i]->id] : NULL;
    if (list && list->held && list->certainty == KILN_VARYING && list->held->view.rank <= 1 &&
        list->held->view.type != KILN_STRING && kiln_view_count(&list->held->view) <= LONGEST_LIST)
      list->certainty = KILN_FIXED;
  }
}

static kiln_status *infer_gate(const lookup *l, const kiln_node *gate, kiln_fact *out) {
  const kiln_run *run = l->run;
  const size_t count = (size_t)gate->input_count;
  kiln_fact *facts = KILN_NEW(run->rule_arena, kiln_fact, count);
  const kiln_fact **in = KILN_NEW(run->rule_arena, const kiln_fact *, count);
  for (size_t i = 0; i < count; i++) {
    const kiln_value *x = gate->inputs[i];
    if (!x) continue;
    facts[i] =
        kiln_value_is_constant(x) ? x->fact : kiln_fact_of(&l->frame->registers[x->id].held->view);
    if (!facts[i].data) facts[i].data = facts; /* an empty input has contents too */
    in[i] = &facts[i];
  }
  KILN_TRY(kiln_op_infer(
      &(kiln_infer){gate, run->rule_arena, run->rule_symbols, run->bindings, in, out}));
  for (int i = 0; i < gate->output_count; i++) {
    if (!kiln_shape_known(&out[i].shape))
      return kiln_blame_node(kiln_errorf(KILN_INTERNAL, "output %d has no known shape", i), gate);
    out[i].data = out[i].symbolic = NULL;
  }
  fix_lists(l, gate, out);
  return NULL;
}

static kiln_status *infer_gates(void *argument) {
  lookup *l = argument;
  kiln_run *run = l->run;
  const kiln_handover *handover = l->handover;
  if (!run->rule_symbols) run->rule_symbols = kiln_symbols_create(run->rule_arena);
  for (size_t i = 0; i < handover->gate_count; i++)
    l->gate_output_count += (size_t)handover->gates[i]->output_count;
  kiln_fact *out = l->gate_outputs = KILN_NEW(run->rule_arena, kiln_fact, l->gate_output_count);
  for (size_t i = 0; i < handover->gate_count; out += handover->gates[i++]->output_count)
    KILN_TRY(infer_gate(l, handover->gates[i], out));
  return NULL;
}

/* ---- Keys ---- */

static int64_t *put_shape(int64_t *word, const kiln_view *view, kiln_certainty certainty) {
  *word++ = (int64_t)view->type << 16 | view->rank << 8 | (int64_t)certainty;
  for (int axis = 0; axis < view->rank; axis++) *word++ = view->shape[axis];
  return word;
}

static int64_t *put_tensor(int64_t *word, const kiln_view *view, kiln_certainty certainty) {
  word = put_shape(word, view, certainty);
  if (certainty == KILN_CONSTANT) *word++ = (intptr_t)view->data;
  const size_t bytes = certainty == KILN_FIXED ? kiln_view_bytes(view) : 0;
  if (!bytes) return word;
  word[(bytes - 1) / sizeof *word] = 0;
  memcpy(word, view->data, bytes);
  return word + kiln_div_up(bytes, sizeof *word);
}

static kiln_status *make_key(lookup *l) {
  enum { SHAPE_WORDS = 2 + KILN_MAX_RANK, TENSOR_WORDS = SHAPE_WORDS + 2 * KILN_MAX_SYMBOLIC };
  kiln_run *run = l->run;
  const kiln_handover *handover = l->handover;
  const kiln_routine *routine = l->frame->routine;
  const size_t symbols = routine->reads_symbols ? kiln_symbols_count(routine->graph->symbols) : 0;
  const size_t outputs = routine->owner ? 0 : routine->graph->output_count;
  const size_t room =
      3 + symbols + outputs + handover->count * TENSOR_WORDS + l->gate_output_count * SHAPE_WORDS;
  if (room > run->key_room) {
    const size_t longer = KILN_MAX(room, 2 * run->key_room);
    int64_t *words = kiln_arena_try_alloc(run->arena, longer, sizeof *words);
    if (!words) return kiln_out_of_memory();
    run->key_words = words;
    run->key_room = longer;
  }
  int64_t *word = run->key_words;
  *word++ = (int64_t)routine->graph->number;
  *word++ = (int64_t)handover->count;
  *word++ = (int64_t)handover->gate_count;
  for (size_t i = 0; i < symbols; i++) *word++ = run->bindings[i];
  for (size_t i = 0; i < outputs; i++) *word++ = run->wanted[i];
  for (const kiln_carried *c = handover->values; c < handover->values + handover->count; c++) {
    const kiln_register *place = &l->frame->registers[c->value->id];
    *word++ = (int64_t)c->value->id << 1 | c->is_shaped;
    if (c->is_shaped) word = put_tensor(word, &place->held->view, place->certainty);
  }
  const kiln_fact *out = l->gate_outputs;
  for (size_t i = 0; out && i < handover->gate_count; i++) {
    *word++ = (int64_t)handover->gates[i]->outputs[0]->id;
    for (int k = 0; k < handover->gates[i]->output_count; k++) {
      const kiln_view view = kiln_view_of(out++);
      word = put_shape(word, &view, KILN_VARYING);
    }
  }
  l->key = (kiln_plan_key){run->key_words, (size_t)(word - run->key_words)};
  return NULL;
}

/* ---- Plans ---- */

static bool should_yield(void *user) {
  const kiln_run *run = user;
  return kiln_pool_should_yield(run->model->context->pool, &run->job);
}

static kiln_status *start_draft(void *argument) {
  const lookup *l = argument;
  kiln_run *run = l->run;
  kiln_model *model = run->model;
  const kiln_handover *handover = l->handover;
  kiln_given *given = KILN_NEW(run->rule_arena, kiln_given, handover->count);
  for (size_t i = 0; i < handover->count; i++) {
    const kiln_register *place = &l->frame->registers[handover->values[i].value->id];
    given[i] = (kiln_given){handover->values[i], .certainty = place->certainty};
    if (handover->values[i].is_shaped) given[i].view = place->held->view;
  }
  const kiln_plan_request request = {
      .key = l->key,
      .graph = l->frame->routine->graph,
      .allocator = &model->context->allocator,
      .kernels = model->context->references_only ? NULL : model->context->kernels,
      .operators = model->operators,
      .threads = model->threads,
      .packs = &model->packs,
      .bindings = run->bindings,
      .given = given,
      .given_count = handover->count,
      .gates = handover->gates,
      .gate_count = handover->gate_count,
      .gate_outputs = l->gate_outputs,
      .wanted = l->frame->outer ? NULL : run->wanted,
      .has_independent_rows =
          !l->frame->outer && !l->frame->plan && !model->signatures->batch_dependence,
      .max_run_bytes = model->max_run_bytes,
      .used_bytes = kiln_run_bytes(run) - run->block_bytes,
      .yielding = {should_yield, run}};
  return kiln_draft_create(&request, &run->draft);
}

static kiln_plan_cache *cache_of(kiln_model *model, const kiln_frame *frame, size_t stretch) {
  return frame->outer || stretch ? &model->later_plans : &model->plans;
}

kiln_plan_cache *kiln_run_plan_cache(const kiln_run *run) {
  return cache_of(run->model, run->frame, run->frame->stretch_count - 1);
}

static kiln_plan **next_recent(kiln_frame *frame) {
  return &frame->recent[frame->stretch_count % KILN_RECENT_PLANS];
}

/* Takes over a reference. The plan before lies in another place, so its handover stays. */
static void remember(kiln_frame *frame, kiln_plan *plan) {
  kiln_plan_release(*next_recent(frame));
  *next_recent(frame) = plan;
}

static bool find(const lookup *l) {
  kiln_frame *frame = l->frame;
  const kiln_plan *recent = *next_recent(frame);
  if (recent && kiln_plan_key_equal(recent->key, l->key)) return true;
  kiln_plan *plan =
      kiln_plan_cache_find(cache_of(l->run->model, frame, frame->stretch_count), l->key);
  if (plan) remember(frame, plan);
  return plan != NULL;
}

static kiln_status *continue_draft(kiln_run *run) {
  kiln_plan *plan;
  KILN_TRY(kiln_draft_continue(run->draft, &plan));
  if (!plan) return NULL;
  kiln_draft_destroy(run->draft);
  run->draft = NULL;
  kiln_plan_cache_add(cache_of(run->model, run->frame, run->frame->stretch_count), plan);
  remember(run->frame, plan);
  return NULL;
}

kiln_status *kiln_run_next_plan(kiln_run *run) {
  kiln_frame *frame = run->frame;
  if (!run->draft) {
    lookup l = {run, frame, frame->plan ? &frame->plan->handover : &frame->routine->inputs};
    if (l.handover->gate_count) KILN_TRY(with_rule_arena(&l, infer_gates));
    KILN_TRY(make_key(&l));
    run->reuses_plan = find(&l);
    if (!run->reuses_plan) KILN_TRY(with_rule_arena(&l, start_draft));
  }
  if (run->draft) KILN_TRY(continue_draft(run));
  if (run->draft) return NULL;
  frame->plan = *next_recent(frame);
  frame->stretch_count++;
  return NULL;
}

size_t kiln_run_first_width(kiln_run *run) {
  kiln_frame *frame = run->frames;
  const kiln_graph *graph = run->model->graph;
  frame->stretch_count = 0;
  for (size_t i = 0; i < graph->input_count; i++)
    frame->registers[graph->inputs[i].value->id] = kiln_input_register(&run->inputs[i]);
  lookup l = {run, frame, &frame->routine->inputs};
  kiln_status *status = make_key(&l);
  const size_t width = !status && find(&l) ? frame->recent[0]->width : 1;
  kiln_status_free(status); /* the run asks again */
  for (size_t i = 0; i < graph->input_count; i++)
    frame->registers[graph->inputs[i].value->id] = (kiln_register){0};
  return width;
}
