#include "import/pytorch/guess.h"

#include "import/pytorch/tensor.h"

void kiln_pt_expect_tensor(const pt_value *tensor, kiln_type type, int rank) {
  pt_guess *guess = tensor->kind == PT_TENSOR ? tensor->tensor->origin : NULL;
  if (!guess) return;
  if (!guess->knows_type && guess->type != type) {
    guess->type = type;
    guess->revised = true;
  }
  guess->knows_type = true;
  if (tensor->tensor->changed_rank) { /* which can bear a guess out, but not correct it */
    guess->knows_rank |= tensor->tensor->value->fact.shape.rank == rank;
    return;
  }
  if (!guess->knows_rank && guess->rank != rank) {
    guess->rank = rank;
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) guess->sizes[axis] = -1;
    guess->revised = true;
  }
  guess->knows_rank = true;
}

void kiln_pt_expect_size(pt_program *p, kiln_dim a, kiln_dim b) {
  const kiln_dim symbol = kiln_dim_known(a) ? b : a, size = kiln_dim_known(a) ? a : b;
  /* What a branch needs does not bind the runs that take the other. */
  if (p->barrier || kiln_dim_known(symbol) || !kiln_dim_known(size) || size.value < 0) return;
  for (pt_guess *guess = p->guesses; guess && guess < p->guesses + p->guess_count; guess++) {
    if (!guess->input || !guess->knows_rank || guess->input->fact.shape.rank != guess->rank)
      continue;
    for (int axis = 0; axis < guess->rank; axis++) {
      if (!kiln_dim_equal(guess->input->fact.shape.dims[axis], symbol) || guess->sizes[axis] >= 0)
        continue;
      guess->sizes[axis] = size.value;
      guess->revised = true;
    }
  }
}

void kiln_pt_expect(pt_program *p, const kiln_value *condition, bool truth) {
  const kiln_node *node = condition->producer;
  for (; node && node->op == &kiln_op_not; truth = !truth) node = node->inputs[0]->producer;
  kiln_dim a, b;
  if (node && truth && node->op == &kiln_op_equal &&
      kiln_fact_dims(&node->inputs[0]->fact, &a, 1) == 1 &&
      kiln_fact_dims(&node->inputs[1]->fact, &b, 1) == 1)
    kiln_pt_expect_size(p, a, b);
}
