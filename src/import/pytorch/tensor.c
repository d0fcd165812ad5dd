#include "import/pytorch/tensor.h"

#include "import/pytorch/aten/aten.h"

pt_value *kiln_pt_tensor(pt_program *p, kiln_value *value, bool contiguous) {
  pt_value *result = kiln_pt_new(p, PT_TENSOR);
  result->tensor = KILN_NEW(p->arena, pt_tensor, 1);
  *result->tensor = (pt_tensor){.value = value, .born = result->born, .contiguous = contiguous};
  return result;
}

pt_value *kiln_pt_stored_tensor(pt_program *p, const pt_stored *stored) {
  pt_value *result = kiln_pt_tensor(p, NULL, kiln_pt_is_dense(stored));
  result->tensor->stored = kiln_arena_copy(p->arena, stored, sizeof *stored);
  return result;
}

/* The views from `tensor` up to its root, which comes last. */
static pt_tensor **lineage(pt_program *p, pt_tensor *tensor, size_t *count) {
  pt_tensor **chain = NULL;
  for (*count = 0; tensor; tensor = tensor->parent) KILN_APPEND(p->arena, chain, *count, tensor);
  kiln_pt_spend(p, *count / 4);
  return chain;
}

static kiln_value *root_value(pt_program *p, pt_tensor *root) {
  if (root->doubtful)
    kiln_pt_fail(p, kiln_unsupported("it reads a tensor that may share memory with one that was "
                                     "changed in place; make the change on a clone()"));
  if (pt_failed(p)) return &p->op.placeholder;
  if (!root->stored) return root->value;
  if (!root->value) root->value = kiln_pt_stored_constant(p, root->stored);
  return kiln_pt_stored_expand(p, root->stored, root->value);
}

/* The present value of each of `chain`. */
static kiln_value **refresh(pt_program *p, pt_tensor *const *chain, size_t count) {
  kiln_value **values = KILN_NEW(p->arena, kiln_value *, count);
  pt_tensor *root = chain[count - 1];
  values[count - 1] = root_value(p, root);
  for (size_t i = count - 1; i-- > 0;) {
    pt_tensor *view = chain[i];
    values[i] = pt_failed(p) ? &p->op.placeholder : view->value;
    if (view->version == root->version || pt_failed(p)) continue;
    values[i] = kiln_aten_replay(view->call, values[i + 1], view->part);
    if (view->born < p->barrier) continue; /* the value must not leave its branch */
    view->value = values[i];
    view->version = root->version;
  }
  return values;
}

kiln_value *kiln_pt_tensor_value(pt_program *p, pt_tensor *tensor) {
  if (!tensor->parent) return root_value(p, tensor);
  size_t count;
  pt_tensor **chain = lineage(p, tensor, &count);
  return refresh(p, chain, count)[0];
}

/* ---- Writing through a view ---- */

/* `whole` with `part` in place of as many rows, from `start` on `axis`. */
static kiln_value *splice(kiln_lowering *op, kiln_value *whole, kiln_value *part, kiln_value *start,
                          int64_t axis) {
  kiln_value *axes = INTS(op, axis), *before = BUILD(op, "Slice", whole, INTS(op, 0), start, axes);
  kiln_value *end = BUILD(op, "Add", kiln_build_size(op, before, (int)axis),
                          kiln_build_size(op, part, (int)axis));
  kiln_value *pieces[] = {before, part, BUILD(op, "Slice", whole, end, INTS(op, INT64_MAX), axes)};
  int count = 0;
  for (int i = 0; i < 3; i++)
    if (i == 1 || !kiln_dim_is(aten_dim(pieces[i], (int)axis), 0)) pieces[count++] = pieces[i];
  return kiln_build(op, "Concat", INT_ATTR("axis", axis), pieces, count);
}

/* What the input of the node that made `old` must be for it to give `value`; NULL if that takes a
 * scatter. */
static kiln_value *undo(kiln_lowering *op, const kiln_value *old, kiln_value *value) {
  const kiln_node *node = old->producer;
  if (!node || !node->input_count) return NULL;
  kiln_value *input = node->inputs[0];
  int64_t axis = kiln_attr_int(node, "axis", 0), inverse[KILN_MAX_RANK];
  if (node->op->flags & KILN_OP_RESHAPE) return RESHAPE(op, value, BUILD(op, "Shape", input));
  if (node->op == &kiln_op_transpose) {
    size_t rank;
    const int64_t *order = kiln_attr_ints(node, "perm", &rank);
    for (size_t i = 0; i < rank; i++) inverse[order[i]] = (int64_t)i;
    return kiln_build_transpose(op, value, inverse, (int)rank);
  }
  if (node->op == &kiln_op_slice && node->input_count == 4 &&
      kiln_fact_ints(&node->inputs[3]->fact, &axis, 1) == 1)
    return splice(op, input, value, node->inputs[1], axis);
  if (node->op == &kiln_op_gather && node->inputs[1]->fact.shape.rank == 0)
    return splice(op, input, aten_unsqueeze(op, value, axis),
                  aten_unsqueeze(op, node->inputs[1], 0), axis);
  return NULL;
}

/* The same view of the elements' numbers says where each of the view's elements lies. */
static kiln_value *scatter(kiln_lowering *op, const pt_tensor *view, kiln_value *parent,
                           kiln_value *value) {
  kiln_value *shape = BUILD(op, "Shape", parent), *flat = INTS(op, -1);
  kiln_value *numbers = RESHAPE(op, kiln_build_count_up(op, BUILD(op, "Size", parent)), shape);
  kiln_value *places = kiln_aten_replay(view->call, numbers, view->part);
  return RESHAPE(op,
                 BUILD(op, "ScatterElements", RESHAPE(op, parent, flat), RESHAPE(op, places, flat),
                       RESHAPE(op, value, flat)),
                 shape);
}

static kiln_value *write_back(kiln_lowering *op, const pt_tensor *view, const kiln_value *old,
                              kiln_value *parent, kiln_value *value) {
  kiln_value *result = value;
  while (result && old != parent && !op->status) {
    result = undo(op, old, result);
    if (result) old = old->producer->inputs[0];
  }
  return result ? result : scatter(op, view, parent, value);
}

static void doubt_rivals(pt_program *p, pt_tensor *root) {
  pt_tensor **found = NULL;
  size_t count = 0;
  KILN_APPEND(p->arena, found, count, root);
  for (size_t i = 0; i < count && kiln_pt_may_change(p, found[i]->born); i++) {
    pt_tensor *tensor = found[i];
    if (tensor->stored)
      kiln_pt_fail(p,
                   kiln_unsupported(
                       "it changes one of the model's own tensors, as happens in a model that was "
                       "saved without calling eval(), but Kiln keeps no state between runs"));
    for (size_t k = 0; k < tensor->rival_count; k++) {
      pt_tensor *rival = tensor->rivals[k];
      if (rival->doubtful || rival == root) continue;
      rival->doubtful = true;
      KILN_APPEND(p->arena, found, count, rival);
    }
    tensor->rivals = NULL;
    tensor->rival_count = 0;
  }
}

void kiln_pt_write(pt_program *p, pt_tensor *tensor, kiln_value *value) {
  size_t count;
  pt_tensor **chain = lineage(p, tensor, &count), *root = chain[count - 1];
  kiln_value **old = refresh(p, chain, count), *contents = value;
  doubt_rivals(p, root);
  for (size_t i = 0; i + 1 < count && !pt_failed(p); i++)
    contents = write_back(&p->op, chain[i], old[i], old[i + 1], contents);
  if (pt_failed(p)) return;
  root->value = contents;
  root->version = p->clock++;
}

void kiln_pt_may_share(pt_program *p, pt_tensor *a, pt_tensor *b) {
  while (a->parent) a = a->parent;
  while (b->parent) b = b->parent;
  KILN_APPEND(p->arena, a->rivals, a->rival_count, b);
  KILN_APPEND(p->arena, b->rivals, b->rival_count, a);
}
