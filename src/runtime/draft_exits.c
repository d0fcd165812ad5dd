/* Values that outlive a stretch's steps. Each is let go at its last use, so that a sequence which
 * is appended to has no other reader by then. */
#include "runtime/draft.h"

void kiln_draft_carry(kiln_draft *draft, kiln_slot *slot, bool is_shaped) {
  slot->is_shaped |= is_shaped;
  if (slot->carried) return;
  slot->carried = slot->outlives = true;
  kiln_handover *handover = &draft->plan->handover;
  KILN_APPEND(draft->plan->arena, handover->values, handover->count, ((kiln_carried){slot->value}));
}

static void add_exit(kiln_draft *draft, kiln_slot *slot) {
  if (slot->deferred || slot->is_given || slot->escapes) return;
  slot->escapes = true;
  KILN_APPEND(draft->arena, draft->exits, draft->exit_count, slot);
}

/* The model's outputs are the first exits, so that they win the storage that several could have. */
static void carry_outputs(kiln_draft *draft) {
  const kiln_graph *graph = draft->request->graph;
  for (size_t port = 0; port < graph->output_count; port++) {
    if (!kiln_draft_wants(draft, port)) continue;
    kiln_slot *slot = draft->slots[graph->outputs[port].value->id];
    if (slot->deferred && !slot->arrives) continue;
    if (!graph->is_body && slot->port == KILN_NO_PORT) slot->port = (int)port;
    kiln_draft_carry(draft, slot, false);
    add_exit(draft, slot);
  }
}

static void find_last_uses(kiln_draft *draft, kiln_turn_node *turn) {
  const kiln_node *node = turn->node;
  turn->ends = KILN_NEW(draft->plan->arena, bool, (size_t)kiln_operand_count(node));
  for (int i = kiln_operand_count(node); i-- > 0;) {
    const kiln_value *value =
        i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
    if (!value) continue;
    kiln_slot *slot = draft->slots[value->id];
    turn->ends[i] = !slot->outlives;
    slot->outlives = true;
    add_exit(draft, slot);
  }
}

void kiln_draft_exits(kiln_draft *draft) {
  kiln_plan *plan = draft->plan;
  carry_outputs(draft);
  for (size_t i = 0; i < plan->handover.count; i++) {
    kiln_slot *slot = draft->slots[plan->handover.values[i].value->id];
    plan->handover.values[i].is_shaped = slot->is_shaped;
    add_exit(draft, slot);
  }
  for (size_t i = plan->turn_count; i-- > 0;) find_last_uses(draft, &plan->turns[i]);
  for (size_t i = 0; i < draft->request->given_count; i++) {
    const kiln_value *value = draft->request->given[i].carried.value;
    if (!draft->slots[value->id]->outlives)
      KILN_APPEND(plan->arena, plan->spent, plan->spent_count, value);
  }
}
