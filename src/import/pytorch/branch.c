#include "import/pytorch/branch.h"

#include "import/lower/control.h"
#include "import/pytorch/guess.h"
#include "import/pytorch/tensor.h"

static pt_value *refuse(pt_program *p, const char *what, const char *why) {
  kiln_status *status = kiln_unsupported(
      "'%s' has a %s that depends on the inputs, which Kiln cannot turn into a graph: %s. If it "
      "depends only on their sizes, fix those with --shape or in config.pbtxt. If it depends on "
      "their contents, only libtorch can run it",
      *p->scope ? p->scope : "forward", what, why);
  kiln_status_free(p->op.status);
  p->op.status = status;
  return kiln_pt_new(p, PT_UNKNOWN);
}

static void name_nodes(pt_program *p, const char *type) {
  p->op.node.name = kiln_arena_printf(p->arena, "%s%s%s", p->scope, *p->scope ? "/" : "", type);
}

/* ---- Joining what two paths give ---- */

/* The places where they differ, each a tensor or a number on both. */
typedef struct joint {
  pt_value *result, *sides[2];
} joint;

typedef struct joining {
  pt_program *p;
  size_t start; /* the clock when it began */
  joint *joints;
  size_t count;
  bool has_tensors;
  const char *obstacle;
} joining;

static bool same_constant(const pt_value *a, const pt_value *b) {
  if (a->kind == PT_STRING || a->kind == PT_NAME) return kiln_is(a->text, b->text);
  return a->kind == PT_NONE || (pt_is_number(a) && a->computed == b->computed &&
                                a->integer == b->integer && a->real == b->real);
}

static pt_value *join(joining *j, pt_value *a, pt_value *b, int depth) {
  pt_program *p = j->p;
  if (a == b || b->kind == PT_UNSET || a->kind == PT_UNKNOWN || !kiln_pt_spend(p, 1)) return a;
  if (a->kind == PT_UNSET || b->kind == PT_UNKNOWN) return b;
  if (a->kind == b->kind && same_constant(a, b)) return a;
  pt_value *result = kiln_pt_new(p, a->kind);
  if (a->kind == b->kind && (a->kind == PT_TENSOR || pt_is_number(a))) {
    KILN_APPEND(p->arena, j->joints, j->count, ((joint){result, {a, b}}));
    j->has_tensors |= a->kind == PT_TENSOR;
  } else if (a->kind == b->kind && pt_is_sequence(a) && a->count == b->count &&
             depth < KILN_MAX_NESTING) {
    result->keys = a->keys;
    for (size_t i = 0; i < a->count; i++)
      kiln_pt_append(p, result, join(j, a->items[i], b->items[i], depth + 1));
  } else {
    j->obstacle = "its sides give values of different kinds or lengths";
  }
  return result;
}

static void settle(pt_program *p, const joint *place, kiln_value *value) {
  if (place->result->kind != PT_TENSOR) {
    *place->result = *kiln_pt_number(p, value);
    return;
  }
  *place->result = *kiln_pt_tensor(p, value, false);
  for (int side = 0; side < 2; side++)
    if (place->sides[side]->kind == PT_TENSOR)
      kiln_pt_may_share(p, place->result->tensor, place->sides[side]->tensor);
}

/* ---- Branches ---- */

typedef struct branching {
  pt_program *p;
  pt_side *side;
  void *user;
  pt_value *trials[2];
  const char *exception; /* of the side that raises one */
} branching;

static pt_value *run_side(const branching *b, bool holds) {
  pt_program *p = b->p;
  const size_t barrier = p->barrier;
  p->barrier = p->clock;
  pt_value *result = b->side(p, b->user, holds);
  p->barrier = barrier;
  return result;
}

/* Finds in `value` the places that are joints in `shape`, by the same walk as `join`. */
static void collect(pt_program *p, const pt_value *shape, const pt_value *value, const joining *j,
                    size_t *next, kiln_value **results) {
  if (*next < j->count && shape == j->joints[*next].result) {
    results[(*next)++] = kiln_pt_read(p, value);
  } else if (pt_is_sequence(shape) && shape->born >= j->start && pt_is_sequence(value) &&
             shape->count == value->count && kiln_pt_spend(p, 1)) {
    for (size_t i = 0; i < shape->count; i++)
      collect(p, shape->items[i], value->items[i], j, next, results);
  }
}

typedef struct building {
  const branching *branch;
  const joining *joints;
  const pt_value *shape;
} building;

static void build_side(kiln_lowering *op, void *user, bool holds, kiln_value **results) {
  const building *b = user;
  pt_program *p = b->branch->p;
  const size_t barrier = p->barrier, start = p->clock;
  for (size_t i = 0; i < b->joints->count; i++) results[i] = &op->placeholder;
  pt_value *value = run_side(b->branch, holds);
  size_t next = 0;
  p->barrier = start;
  collect(p, b->shape, value, b->joints, &next, results);
  p->barrier = barrier;
  name_nodes(p, "if");
}

typedef enum outcome { COMPLETES, RAISES, INTERFERES, FAILS } outcome;

static outcome try_side(branching *b, bool holds) {
  pt_program *p = b->p;
  b->trials[holds] = run_side(b, holds);
  const outcome result = p->raised       ? RAISES
                         : p->interfered ? INTERFERES
                         : pt_failed(p)  ? FAILS
                                         : COMPLETES;
  if (result == RAISES) b->exception = p->raised;
  if (result == RAISES || result == INTERFERES) {
    kiln_status_free(p->op.status);
    p->op.status = NULL;
    p->raised = NULL;
    p->interfered = false;
  }
  return result;
}

pt_value *kiln_pt_branch(pt_program *p, const pt_value *condition, pt_side *side, void *user) {
  if (condition->kind == PT_UNKNOWN) { /* only to find the other operators that are missing */
    side(p, user, true);
    side(p, user, false);
    return kiln_pt_new(p, PT_UNKNOWN);
  }
  name_nodes(p, "if");
  const pt_value *truth = kiln_pt_number(p, kiln_pt_read_as(p, condition, KILN_BOOL));
  if (pt_failed(p)) return kiln_pt_new(p, PT_UNKNOWN);
  if (!truth->computed) return side(p, user, truth->integer);

  branching b = {p, side, user};
  bool interferes = false;
  for (int holds = 1; holds >= 0; holds--) {
    const outcome result = try_side(&b, holds);
    if (result == FAILS) return kiln_pt_new(p, PT_UNKNOWN);
    interferes |= result == INTERFERES;
    if (result != RAISES) continue;
    kiln_pt_expect(p, truth->computed, !holds);
    name_nodes(p, "if");
    if (!p->barrier)
      kiln_checks_add(&p->op, &p->checks,
                      holds ? BUILD(&p->op, "Not", truth->computed) : truth->computed, b.exception);
    return side(p, user, !holds);
  }
  if (interferes) return refuse(p, "branch", "it changes a tensor or list from outside in place");

  joining j = {p, p->clock};
  pt_value *result = join(&j, b.trials[0], b.trials[1], 0);
  if (j.obstacle) return refuse(p, "branch", j.obstacle);
  kiln_value **values = KILN_NEW(p->arena, kiln_value *, j.count + 1);
  name_nodes(p, "if");
  if (j.has_tensors)
    kiln_build_if(&p->op, truth->computed, build_side, &(building){&b, &j, result}, values,
                  (int)j.count);
  for (size_t i = 0; i < j.count && !pt_failed(p); i++) {
    pt_value *const *sides = j.joints[i].sides;
    if (!j.has_tensors)
      values[i] = BUILD(&p->op, "Where", truth->computed, kiln_pt_read(p, sides[1]),
                        kiln_pt_read(p, sides[0]));
    settle(p, &j.joints[i], values[i]);
  }
  return pt_failed(p) ? kiln_pt_new(p, PT_UNKNOWN) : result;
}

/* ---- Loops ---- */

typedef struct looping {
  pt_program *p;
  pt_body *body;
  void *user;
  const pt_value *initial;
  const pt_value *last; /* what the body gave */
} looping;

static void build_body(kiln_lowering *op, void *user, kiln_value *iteration,
                       kiln_value *const *carried, kiln_value **results) {
  looping *loop = user;
  pt_program *p = loop->p;
  const size_t count = loop->initial->count, barrier = p->barrier;
  pt_value *state = kiln_pt_new(p, PT_TUPLE);
  for (size_t i = 0; i < count; i++)
    kiln_pt_append(p, state,
                   loop->initial->items[i]->kind == PT_TENSOR ? kiln_pt_tensor(p, carried[i], false)
                                                              : kiln_pt_number(p, carried[i]));
  p->barrier = p->clock;
  const pt_value *next = loop->body(p, loop->user, kiln_pt_number(p, iteration), state);
  const bool whole = next->kind == PT_TUPLE && next->count == count + 1;
  for (size_t i = 0; i <= count; i++)
    results[i] = whole ? kiln_pt_read(p, next->items[i]) : &op->placeholder;
  if (whole)
    loop->last = next;
  else
    kiln_pt_fail(p, kiln_invalid("a loop's body must give as many values as it takes"));
  p->barrier = barrier;
  name_nodes(p, "loop");
}

pt_value *kiln_pt_loop(pt_program *p, const pt_value *trip_count, const pt_value *condition,
                       pt_value *carried, pt_body *body, void *user) {
  kiln_value **initial = KILN_NEW(p->arena, kiln_value *, 2 * carried->count + 1);
  kiln_value **outputs = initial + carried->count;
  for (size_t i = 0; i < carried->count; i++) {
    if (carried->items[i]->kind != PT_TENSOR && !pt_is_number(carried->items[i]))
      return refuse(p, "loop", "it carries something other than tensors and numbers");
    initial[i] = kiln_pt_read(p, carried->items[i]);
  }
  looping state = {p, body, user, carried};
  name_nodes(p, "loop");
  const kiln_loop loop = {trip_count ? kiln_pt_read_as(p, trip_count, KILN_INT64) : NULL,
                          condition ? kiln_pt_read_as(p, condition, KILN_BOOL) : NULL,
                          initial,
                          (int)carried->count,
                          .build = build_body,
                          .user = &state};
  if (!pt_failed(p)) kiln_build_loop(&p->op, &loop, outputs);
  if (p->interfered) {
    p->interfered = false;
    return refuse(p, "loop", "it changes a tensor or list from outside in place");
  }
  pt_value *result = kiln_pt_new(p, PT_TUPLE);
  for (size_t i = 0; i < carried->count && !pt_failed(p); i++) {
    pt_value *first = carried->items[i];
    const joint place = {kiln_pt_new(p, first->kind),
                         {first, state.last ? state.last->items[i + 1] : first}};
    settle(p, &place, outputs[i]);
    kiln_pt_append(p, result, place.result);
  }
  return pt_failed(p) ? kiln_pt_new(p, PT_UNKNOWN) : result;
}
