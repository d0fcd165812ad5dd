/* Tensors that share storage form a tree. Only its root has a lifetime and a place of its own. */
#include <string.h>

#include "runtime/draft.h"

static const size_t forever = SIZE_MAX;

static kiln_slot *root_of(kiln_slot *slot) {
  while (slot->parent) slot = slot->parent;
  return slot;
}

static bool is_in_block(const kiln_slot *root) { return root->operand.base == KILN_BASE_BLOCK; }

/* ---- Views: reshapes, and ranges of columns ---- */

static void find_dense_needs(const kiln_draft *draft) {
  for (size_t index = 0; index < draft->step_count; index++) {
    const kiln_draft_step *s = &draft->steps[index];
    for (int i = 0; i < s->node->input_count; i++)
      if (s->in[i] && !(s->step.pitched_inputs & KILN_INPUT(i))) s->in[i]->needs_dense = true;
    for (int i = 0; i < s->node->output_count; i++)
      s->out[i]->needs_dense = !s->step.pitched_outputs;
  }
}

/* Returns false if `part` must be copied. */
static bool place_in_columns(kiln_slot *part, kiln_slot *whole, size_t column) {
  if (!part->bytes) return true;
  const kiln_view *view = &part->operand.view;
  const bool has_rows = kiln_view_rows(view) > 1; /* a single row is dense wherever it lies */
  if (part->parent || !is_in_block(part) || part->escapes || (has_rows && part->needs_dense))
    return false;
  part->parent = whole;
  part->parent_offset = column * kiln_type_size(view->type);
  part->has_parent_pitch = has_rows;
  return true;
}

static bool place_all_in_columns(kiln_slot *const *parts, int count, kiln_slot *whole,
                                 const size_t *columns) {
  bool all = true;
  for (int i = 0; i < count; i++) all &= place_in_columns(parts[i], whole, columns[i]);
  return all;
}

static void make_views(kiln_draft_step *s) {
  const kiln_step *step = &s->step;
  if (s->is_view)
    s->out[0]->parent = s->in[0];
  else if (step->input_columns)
    s->is_view = place_all_in_columns(s->in, s->node->input_count, s->out[0], step->input_columns);
  else if (step->output_columns)
    s->is_view =
        place_all_in_columns(s->out, s->node->output_count, s->in[0], step->output_columns);
}

/* ---- Lifetimes, and writing over inputs ---- */

static void extend_lifetimes(const kiln_draft_step *s, size_t index) {
  for (int i = 0; i < kiln_operand_count(s->node); i++) {
    if (!s->in[i]) continue;
    kiln_slot *root = root_of(s->in[i]);
    kiln_lifetime *lifetime = &root->lifetime;
    if (!lifetime->bytes) *lifetime = (kiln_lifetime){.first = index, .bytes = root->bytes};
    lifetime->last = KILN_MAX(lifetime->last, s->in[i]->escapes ? forever : index + s->delay);
  }
}

static bool same_layout(const kiln_slot *a, const kiln_slot *b) {
  const kiln_view *x = &a->operand.view, *y = &b->operand.view;
  return a->bytes == b->bytes && x->rank == y->rank &&
         memcmp(x->shape, y->shape, (size_t)x->rank * sizeof *x->shape) == 0;
}

/* Whether the storage ends its life here, and the step reads it only as its output's twin. */
static bool may_overwrite(const kiln_draft_step *s, size_t index, const kiln_slot *root) {
  const kiln_slot *out = s->out[0];
  if (!is_in_block(root) || root->lifetime.last != index || root->bytes != out->bytes) return false;
  for (int i = 0; i < kiln_operand_count(s->node); i++) {
    if (!s->in[i] || root_of(s->in[i]) != root) continue;
    if (i >= s->node->input_count || !(s->step.in_place_inputs & KILN_INPUT(i))) return false;
    if (!same_layout(s->in[i], out)) return false;
  }
  return true;
}

static void try_in_place(const kiln_draft_step *s, size_t index) {
  kiln_slot *out = s->out[0];
  if (s->is_view || out->parent || !is_in_block(out) || out->lifetime.first != index) return;
  for (int i = 0; i < s->node->input_count; i++) {
    if (!s->in[i] || !(s->step.in_place_inputs & KILN_INPUT(i))) continue;
    kiln_slot *root = root_of(s->in[i]);
    if (!may_overwrite(s, index, root)) continue;
    out->parent = root;
    root->lifetime.last = out->lifetime.last;
    return;
  }
}

/* ---- Places ---- */

static void compute_exits_in_their_storage(const kiln_draft *draft) {
  for (size_t i = 0; i < draft->exit_count; i++) {
    kiln_slot *exit = draft->exits[i], *root = root_of(exit);
    if (is_in_block(root) && root->bytes == exit->bytes)
      root->operand.base = kiln_held_base(exit->value);
  }
}

static size_t lay_out_block(const kiln_draft *draft) {
  kiln_lifetime **items = NULL;
  size_t count = 0;
  for (size_t index = 0; index < draft->step_count; index++) {
    kiln_draft_step *s = &draft->steps[index];
    for (int i = 0; i < s->node->output_count; i++) {
      kiln_slot *root = root_of(s->out[i]);
      if (!is_in_block(root) || root->in_block_list) continue;
      root->in_block_list = true;
      KILN_APPEND(draft->arena, items, count, &root->lifetime);
    }
    if (s->is_view || !s->step.workspace_bytes) continue;
    s->workspace = (kiln_lifetime){index, index, s->step.workspace_bytes};
    KILN_APPEND(draft->arena, items, count, &s->workspace);
  }
  const kiln_plan_request *request = draft->request;
  const size_t size = kiln_assign_offsets(draft->arena, items, count);
  const bool has_room = size < request->max_run_bytes / 4;
  return request->threads > 1 && has_room ? kiln_centre_offsets(draft->arena, items, count, size)
                                          : size;
}

static size_t lay_out_kept(const kiln_draft *draft) {
  size_t bytes = 0;
  for (const kiln_draft_step *s = draft->steps; s < draft->steps + draft->step_count; s++) {
    for (int i = 0; i < s->node->output_count; i++) {
      if (s->out[i]->parent || s->out[i]->operand.base != KILN_BASE_KEPT) continue;
      s->out[i]->lifetime.offset = bytes;
      bytes += kiln_round_up(s->out[i]->bytes, KILN_CACHE_LINE);
    }
  }
  return bytes;
}

static void locate(kiln_slot *slot) {
  kiln_plan_operand *operand = &slot->operand;
  const kiln_slot *holder = slot;
  while (holder->has_parent_pitch) holder = holder->parent;
  operand->view.pitch = kiln_view_columns(&holder->operand.view);

  size_t offset = 0;
  for (holder = slot; holder->parent; holder = holder->parent) offset += holder->parent_offset;
  operand->base = holder->operand.base;
  if (operand->base == KILN_BASE_NONE)
    operand->view.data = (char *)holder->operand.view.data + offset;
  else
    operand->offset = holder->lifetime.offset + offset;
}

kiln_status *kiln_draft_storage(kiln_draft *draft) {
  kiln_draft_step *steps = draft->steps;
  const size_t count = draft->step_count;
  find_dense_needs(draft);
  for (size_t i = 0; i < count; i++) make_views(&steps[i]);
  for (size_t i = 0; i < count; i++) extend_lifetimes(&steps[i], i);
  for (size_t i = 0; i < count; i++) try_in_place(&steps[i], i);
  compute_exits_in_their_storage(draft);
  draft->plan->kept_bytes = lay_out_kept(draft);
  draft->plan->block_bytes = kiln_size_add_saturated(lay_out_block(draft), draft->plan->kept_bytes);
  KILN_TRY(kiln_draft_check_budget(draft, draft->plan->block_bytes));
  for (size_t i = 0; i < count; i++)
    for (int k = 0; k < steps[i].node->output_count; k++) locate(steps[i].out[k]);
  return NULL;
}
