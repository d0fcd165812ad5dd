#include <string.h>

#include "ops/registry.h"
#include "runtime/claims.h"
#include "runtime/draft.h"
#include "runtime/pack_store.h"

enum {
  /* A node with fixed inputs is computed once, by its reference, if it touches this few elements.
   * A larger one is left to its tuned kernel, which costs less than planning each new shape would;
   * if it has none, it is computed once too, as long as the plan's budget lasts. */
  SMALL_NODE_ELEMENTS = 512,
  FIXED_BYTES_BUDGET = 16 * 1024 * 1024,
};

/* The address of every empty tensor. */
static _Alignas(KILN_CACHE_LINE) const char nothing[1];

typedef struct kiln_walk_state {
  kiln_draft *draft;
  const kiln_node *node; /* the next to visit */
  kiln_packer packer;
  kiln_symbols *symbols; /* the graph's own table may only be read */
  size_t fixed_bytes;
  size_t next_gate;
  const kiln_fact *gate_outputs; /* of that one */
  /* For one node at a time. */
  const kiln_fact **in;
  kiln_fact *out;
  kiln_view *views;
} walk;

static void set_contents(kiln_slot *slot, const void *data) {
  slot->fact.data = data;
  slot->fact.symbolic = NULL;
  slot->operand.view.data = (void *)data;
  slot->operand.base = KILN_BASE_NONE;
  slot->fixed = true;
}

/* The fact's shape must be known. */
static void set_fact(kiln_slot *slot, const kiln_fact *fact, int base) {
  slot->fact = *fact;
  slot->operand = (kiln_plan_operand){.view = kiln_view_of(fact), .base = base};
  slot->bytes = kiln_view_bytes(&slot->operand.view);
  if (fact->data || !slot->bytes) set_contents(slot, slot->bytes ? fact->data : nothing);
}

static void release_buffer(void *buffer) { kiln_buffer_release(buffer); }

/* Gives the slot contents, which the caller then writes. */
static kiln_status *allocate_contents(walk *w, kiln_slot *slot) {
  KILN_TRY(kiln_buffer_create(w->draft->request->allocator, slot->bytes, &slot->buffer));
  kiln_arena_defer(w->draft->arena, release_buffer, slot->buffer);
  w->fixed_bytes += slot->bytes;
  set_contents(slot, kiln_buffer_data(slot->buffer));
  return NULL;
}

/* ---- Which nodes the wanted outputs need ---- */

static kiln_slot *slot_of(kiln_draft *draft, const kiln_value *value) {
  kiln_slot **slot = &draft->slots[value->id];
  if (*slot) return *slot;
  *slot = KILN_NEW(draft->arena, kiln_slot, 1);
  (*slot)->value = value;
  (*slot)->port = KILN_NO_PORT;
  if (kiln_value_is_constant(value))
    set_fact(*slot, &value->fact, KILN_BASE_NONE);
  else
    (*slot)->deferred = true; /* until its node is planned */
  return *slot;
}

static kiln_status *add_given(walk *w, const kiln_given *given) {
  const kiln_value *value = given->carried.value;
  kiln_slot *slot = slot_of(w->draft, value);
  slot->is_given = true;
  if (!slot->deferred) return NULL;
  slot->arrives = !given->carried.is_shaped;
  if (slot->arrives) return NULL;
  slot->deferred = false;
  kiln_fact fact = kiln_fact_of(&given->view);
  if (given->certainty != KILN_CONSTANT) fact.data = NULL;
  set_fact(slot, &fact, kiln_held_base(value));
  if (given->certainty != KILN_FIXED || !slot->bytes) return NULL;
  KILN_TRY(allocate_contents(w, slot));
  memcpy(slot->operand.view.data, given->view.data, slot->bytes);
  return NULL;
}

static bool is_awaited(const kiln_draft *draft, const kiln_node *node) {
  for (int i = 0; i < node->output_count; i++) {
    const kiln_slot *slot = draft->slots[node->outputs[i]->id];
    if (slot && slot->deferred && !slot->is_given) return true;
  }
  return false;
}

static kiln_status *add_needed_slots(walk *w) {
  kiln_draft *draft = w->draft;
  const kiln_plan_request *request = draft->request;
  const kiln_graph *graph = request->graph;
  draft->slots = KILN_NEW(draft->arena, kiln_slot *, graph->value_count);
  for (size_t i = 0; i < request->given_count; i++) KILN_TRY(add_given(w, &request->given[i]));
  for (size_t port = 0; port < graph->output_count; port++)
    if (kiln_draft_wants(draft, port)) slot_of(draft, graph->outputs[port].value);
  for (const kiln_node *node = graph->last; node; node = node->previous) {
    if (!is_awaited(draft, node)) continue;
    for (int i = 0; i < node->input_count; i++)
      if (node->inputs[i]) slot_of(draft, node->inputs[i]);
  }
  return NULL;
}

/* ---- One node ---- */

/* Turns contents that the rule gave as expressions into data, if they are all numbers. */
static kiln_status *store_symbolic(walk *w, kiln_slot *slot) {
  const kiln_dim *symbolic = slot->fact.symbolic;
  const size_t count = kiln_view_count(&slot->operand.view);
  slot->fact.symbolic = NULL;
  for (size_t i = 0; i < count; i++)
    if (!kiln_dim_known(symbolic[i])) return NULL;
  KILN_TRY(allocate_contents(w, slot));
  for (size_t i = 0; i < count; i++)
    kiln_store_integer(slot->fact.type, slot->operand.view.data, i, symbolic[i].value);
  return NULL;
}

static bool is_gate(const walk *w, const kiln_node *node) {
  const kiln_plan_request *request = w->draft->request;
  return w->next_gate < request->gate_count && request->gates[w->next_gate] == node;
}

/* Leaves the outputs deferred if a size depends on data that does not exist yet. */
static kiln_status *infer_outputs(walk *w, const kiln_draft_step *s) {
  const kiln_node *node = s->node;
  bool has_all_data = true;
  for (int i = 0; i < node->input_count; i++) {
    if (s->in[i] && s->in[i]->deferred) return NULL;
    w->in[i] = s->in[i] ? &s->in[i]->fact : NULL;
    has_all_data &= !s->in[i] || s->in[i]->fact.data;
  }
  if (is_gate(w, node))
    memcpy(w->out, w->gate_outputs, (size_t)node->output_count * sizeof *w->out);
  else
    KILN_TRY(kiln_op_infer(&(kiln_infer){node, w->draft->arena, w->symbols,
                                         w->draft->request->bindings, w->in, w->out}));
  for (int i = 0; i < node->output_count; i++) {
    if (kiln_shape_known(&w->out[i].shape)) continue;
    if (has_all_data || is_gate(w, node))
      return kiln_blame_node(kiln_errorf(KILN_INTERNAL, "output %d has no known shape", i), node);
    kiln_handover *handover = &w->draft->plan->handover;
    KILN_APPEND(w->draft->plan->arena, handover->gates, handover->gate_count, node);
    return NULL;
  }
  for (int i = 0; i < node->output_count; i++) {
    kiln_slot *slot = s->out[i];
    set_fact(slot, &w->out[i], KILN_BASE_BLOCK);
    slot->deferred = false;
    if (slot->fact.symbolic) KILN_TRY(store_symbolic(w, slot));
  }
  return NULL;
}

static kiln_call call_of(walk *w, const kiln_draft_step *s) {
  for (int i = 0; i < kiln_operand_count(s->node); i++)
    w->views[i] = s->in[i] ? s->in[i]->operand.view : (kiln_view){0};
  return (kiln_call){s->node, w->views, w->views + s->node->input_count,
                     w->draft->request->allocator};
}

static kiln_status *compute_now(walk *w, const kiln_draft_step *s) {
  for (int i = 0; i < s->node->output_count; i++) KILN_TRY(allocate_contents(w, s->out[i]));
  const kiln_call call = call_of(w, s);
  return s->node->op->reference(&call);
}

static kiln_status *run_reference(const kiln_tile *tile) {
  return tile->call->node->op->reference(tile->call);
}

static kiln_status *choose_own_kernel(const kiln_planning *planning, kiln_draft_step *s) {
  const kiln_op *op = s->node->op;
  if (op->plan && planning->kernels) KILN_TRY(op->plan(planning, &s->step));
  if (s->step.kernel) return NULL;
  const char *reason = !planning->kernels ? "tuned kernels are turned off"
                       : op->plan         ? "no tuned kernel takes these types and shapes"
                                          : "the operator has no tuned kernel";
  s->step = (kiln_step){.kernel = "reference",
                        .reason = s->step.reason ? s->step.reason : reason,
                        .phases = {{run_reference, 1}},
                        .multiply_adds = s->step.multiply_adds};
  return NULL;
}

static kiln_status *choose_kernel(walk *w, kiln_draft_step *s) {
  const kiln_plan_request *request = w->draft->request;
  const kiln_planning planning = {call_of(w, s),         request->kernels,    request->threads,
                                  w->draft->plan->arena, kiln_pack_store_get, &w->packer};
  const char *refusal = NULL;
  if (request->operators)
    KILN_TRY(kiln_plan_claimed(request->operators, &planning, w->draft->arena, &s->step, &refusal));
  if (!s->step.kernel) KILN_TRY(choose_own_kernel(&planning, s));
  if (refusal && s->step.reason)
    refusal = kiln_arena_printf(planning.arena, "%s; %s", refusal, s->step.reason);
  if (refusal) s->step.reason = refusal;
  return NULL;
}

static bool all_fixed(kiln_slot *const *slots, int count) {
  for (int i = 0; i < count; i++)
    if (slots[i] && !slots[i]->fixed) return false;
  return true;
}

static bool is_small(const kiln_draft_step *s) {
  size_t room = SMALL_NODE_ELEMENTS;
  for (int i = 0; i < kiln_operand_count(s->node); i++) {
    /* Of a table, a Gather reads only what it writes. */
    const bool is_read = s->in[i] && (i > 0 || s->node->op != &kiln_op_gather);
    const size_t elements = is_read ? kiln_view_count(&s->in[i]->operand.view) : 0;
    if (elements > room) return false;
    room -= elements;
  }
  return true;
}

static void plan_reshape(kiln_draft_step *s) {
  kiln_slot *in = s->in[0], *out = s->out[0];
  if (in->fact.data) {
    set_contents(out, in->fact.data);
    out->buffer = in->buffer;
    out->fixed = in->fixed;
  }
  s->is_view = true;
}

static bool is_met(const kiln_draft_step *s) {
  if (s->node->op != &kiln_op_require || !s->in[1]->fixed) return false;
  double holds;
  return kiln_fact_scalar(&s->in[1]->fact, &holds) && holds != 0;
}

static kiln_status *tell_if_wanted(walk *w, const kiln_draft_step *s) {
  KILN_TRY(allocate_contents(w, s->out[0]));
  *(float *)s->out[0]->operand.view.data =
      kiln_draft_wants(w->draft, (size_t)kiln_attr_int(s->node, "port", 0));
  return NULL;
}

/* Either makes `s` a step, or leaves its outputs fixed. */
static kiln_status *plan_node(walk *w, kiln_draft_step *s) {
  const kiln_node *node = s->node;
  if (((node->op->flags & KILN_OP_RESHAPE) && node->output_count == 1) || is_met(s)) {
    plan_reshape(s);
    return NULL;
  }
  if (node->op == &kiln_op_is_wanted) return tell_if_wanted(w, s);
  size_t bytes = 0;
  for (int i = 0; i < node->output_count; i++)
    bytes = kiln_size_add_saturated(bytes, s->out[i]->bytes);
  KILN_TRY(kiln_draft_check_budget(w->draft, bytes));

  const bool may_compute = all_fixed(s->in, node->input_count) && !kiln_draft_gives_strings(s) &&
                           node->op != &kiln_op_nonce && node->op->reference &&
                           w->fixed_bytes + bytes <= FIXED_BYTES_BUDGET;
  if (may_compute && is_small(s)) return compute_now(w, s);
  for (int i = 0; i < node->output_count; i++) {
    /* The step writes every output, even one whose contents the rule knew. */
    w->out[i] = (kiln_fact){s->out[i]->fact.type, s->out[i]->fact.shape};
    *s->out[i] = (kiln_slot){node->outputs[i], .port = KILN_NO_PORT};
    set_fact(s->out[i], &w->out[i], KILN_BASE_BLOCK);
  }
  KILN_TRY(choose_kernel(w, s));
  return may_compute && s->step.phases[0].run == run_reference ? compute_now(w, s) : NULL;
}

static bool exists_in_time(const kiln_slot *slot) {
  return !slot || !slot->deferred || slot->arrives;
}

/* Returns false if the node has to wait for a later stretch. */
static bool add_turn(kiln_draft *draft, const kiln_draft_step *s) {
  for (int i = 0; i < s->node->input_count; i++)
    if (!exists_in_time(s->in[i])) return false;
  for (int i = 0; i < s->node->output_count; i++) s->out[i]->arrives = true;
  kiln_plan *plan = draft->plan;
  KILN_APPEND(plan->arena, plan->turns, plan->turn_count, ((kiln_turn_node){s->node}));
  return true;
}

static void defer(kiln_draft *draft, const kiln_draft_step *s) {
  draft->plan->is_last = false;
  for (int i = 0; i < s->node->input_count; i++)
    if (s->in[i] && exists_in_time(s->in[i]) && !kiln_value_is_constant(s->in[i]->value))
      kiln_draft_carry(draft, s->in[i], !(s->node->op->flags & KILN_OP_DYNAMIC));
}

static kiln_status *visit(walk *w, const kiln_node *node) {
  kiln_draft *draft = w->draft;
  kiln_draft_step *s = &draft->steps[draft->step_count];
  *s = (kiln_draft_step){.node = node};
  s->in = KILN_NEW(draft->arena, kiln_slot *, (size_t)kiln_operand_count(node));
  s->out = s->in + node->input_count;
  for (int i = 0; i < node->input_count; i++)
    s->in[i] = node->inputs[i] ? draft->slots[node->inputs[i]->id] : NULL;
  for (int i = 0; i < node->output_count; i++) s->out[i] = slot_of(draft, node->outputs[i]);

  if (!(node->op->flags & KILN_OP_DYNAMIC))
    KILN_TRY(infer_outputs(w, s));
  else if (add_turn(draft, s))
    return NULL;
  if (s->out[0]->deferred) {
    defer(draft, s);
    return NULL;
  }
  if (all_fixed(s->out, node->output_count)) return NULL;
  kiln_status *status = plan_node(w, s);
  if (status) return kiln_blame_node(status, node);
  draft->step_count += !all_fixed(s->out, node->output_count);
  return NULL;
}

/* ---- What remains once shapes are known ---- */

static void mark_live(kiln_draft *draft, kiln_slot *slot) {
  if (!slot || slot->live) return;
  slot->live = true;
  if (!slot->buffer) return;
  kiln_arena_defer(draft->plan->arena, release_buffer, kiln_buffer_retain(slot->buffer));
  draft->plan->bytes += slot->bytes;
}

void kiln_draft_drop_dead_steps(kiln_draft *draft) {
  for (size_t i = 0; i < draft->exit_count; i++) mark_live(draft, draft->exits[i]);
  size_t first_kept = draft->step_count;
  for (size_t index = draft->step_count; index-- > 0;) {
    const kiln_draft_step *s = &draft->steps[index];
    bool live = false;
    for (int i = 0; i < s->node->output_count; i++) live |= s->out[i]->live && s->out[i]->bytes;
    if (!live) continue;
    for (int i = 0; i < s->node->input_count; i++) {
      if (s->is_view && i > 0) s->in[i] = NULL; /* a reshape's other inputs only gave its shape */
      mark_live(draft, s->in[i]);
    }
    if (--first_kept != index) draft->steps[first_kept] = *s;
  }
  draft->steps += first_kept;
  draft->step_count -= first_kept;
}

static walk *start_walk(kiln_draft *draft) {
  const kiln_plan_request *request = draft->request;
  draft->steps = KILN_NEW(draft->arena, kiln_draft_step, request->graph->node_count);
  draft->plan->is_last = true;
  const size_t most = kiln_most_operands(request->graph);
  const walk w = {.draft = draft,
                  .node = request->graph->first,
                  .gate_outputs = request->gate_outputs,
                  .packer = {request->packs, request->yielding},
                  .symbols = kiln_symbols_create(draft->arena),
                  .in = KILN_NEW(draft->arena, const kiln_fact *, most),
                  .out = KILN_NEW(draft->arena, kiln_fact, most),
                  .views = KILN_NEW(draft->arena, kiln_view, most)};
  return kiln_arena_copy(draft->arena, &w, sizeof w);
}

kiln_status *kiln_draft_steps(kiln_draft *draft) {
  if (!draft->walk) {
    draft->walk = start_walk(draft);
    KILN_TRY(add_needed_slots(draft->walk));
  }
  walk *w = draft->walk;
  while (w->node) {
    /* A node whose packing gave way is visited afresh. */
    const bool is_due = w->packer.yielded || is_awaited(draft, w->node);
    w->packer.yielded = false;
    kiln_status *status = is_due ? visit(w, w->node) : NULL;
    if (w->packer.yielded) {
      kiln_status_free(status);
      return NULL;
    }
    KILN_TRY(status);
    if (is_gate(w, w->node)) {
      w->next_gate++;
      w->gate_outputs += w->node->output_count;
    }
    w->node = w->node->next;
    if (kiln_should_yield(&draft->request->yielding)) return NULL;
  }
  draft->has_steps = true;
  return NULL;
}
