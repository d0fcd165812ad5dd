#include "import/tensorflow/control.h"

/* Once an operator is missing no graph will be made, so nothing more need be built. */
static kiln_value *as_tensor(kiln_lowering *op, kiln_value *value) {
  kiln_tf_import *import = kiln_tf_import_of(op);
  if (kiln_tf_meet_gap(import, value)) kiln_failed(op, kiln_missing_report(&import->missing));
  return op->status || !value ? &op->placeholder : kiln_tf_read(op, value);
}

/* A scalar holds unless it is zero or an empty string, and anything else unless it is empty. */
static kiln_value *truth_of(kiln_lowering *op, kiln_value *value) {
  value = as_tensor(op, value);
  return kiln_build_cast(op, value->fact.shape.rank > 0 ? BUILD(op, "Size", value) : value,
                         KILN_BOOL);
}

/* ---- Branches ---- */

typedef struct choice {
  kiln_branch_builder *build;
  void *user;
  int count;
} choice;

static void build_branch(kiln_lowering *op, void *user, bool holds, kiln_value **results) {
  const choice *c = user;
  c->build(op, c->user, holds, results);
  for (int i = 0; i < c->count; i++) results[i] = as_tensor(op, results[i]);
}

void kiln_tf_build_if(kiln_lowering *op, kiln_value *condition, kiln_branch_builder *build,
                      void *user, kiln_value **outputs, int count) {
  double known;
  condition = truth_of(op, condition);
  if (op->status) return;
  if (kiln_fact_scalar(&condition->fact, &known))
    build(op, user, known != 0, outputs);
  else
    kiln_build_if(op, condition, build_branch, &(choice){build, user, count}, outputs, count);
}

/* ---- Loops ---- */

typedef struct looping {
  const kiln_tf_loop *loop;
  kiln_value *const *initial;
  int *carried, carried_count; /* places in the state */
} looping;

static void build_body(kiln_lowering *op, void *user, kiln_value *iteration,
                       kiln_value *const *carried, kiln_value **results) {
  (void)iteration;
  const looping *l = user;
  const size_t bytes = (size_t)l->loop->count * sizeof *l->initial;
  if (kiln_failed(op, kiln_import_spend(op->import, (size_t)l->loop->count))) return;
  kiln_value **state = kiln_arena_copy(op->import->scratch, l->initial, bytes);
  for (int i = 0; i < l->carried_count; i++) state[l->carried[i]] = carried[i];
  kiln_value **next = kiln_arena_copy(op->import->scratch, state, bytes);
  l->loop->step(op, l->loop->user, state, next);
  for (int i = 0; i < l->carried_count; i++)
    results[1 + i] = state[l->carried[i]] = as_tensor(op, next[l->carried[i]]);
  if (!op->status) results[0] = truth_of(op, l->loop->test(op, l->loop->user, state));
}

void kiln_tf_build_while(kiln_lowering *op, const kiln_tf_loop *loop, kiln_value **state) {
  kiln_arena *scratch = op->import->scratch;
  looping l = {loop, state, KILN_NEW(scratch, int, (size_t)loop->count)};
  kiln_value **initial = KILN_NEW(scratch, kiln_value *, (size_t)loop->count);
  kiln_value **last = KILN_NEW(scratch, kiln_value *, (size_t)loop->count);
  for (int i = 0; i < loop->count; i++) {
    if (loop->fixed[i]) continue;
    initial[l.carried_count] = as_tensor(op, state[i]);
    l.carried[l.carried_count++] = i;
  }
  if (op->status || !l.carried_count) return;
  kiln_value *begins = truth_of(op, loop->test(op, loop->user, state));
  if (op->status) return;
  kiln_build_loop(op, &(kiln_loop){NULL, begins, initial, l.carried_count, 0, build_body, &l},
                  last);
  for (int i = 0; i < l.carried_count; i++) state[l.carried[i]] = last[i];
}
