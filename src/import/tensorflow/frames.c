/* TensorFlow 1's control flow, which frozen graphs still use. A Switch sends a value into one of
 * two branches, and a Merge takes whichever result arrives. A loop is a frame: values Enter it, go
 * round through a Merge, a Switch and a NextIteration, and Exit.
 *
 * Here a Switch passes its value to both sides, and the Merge or Exit builds the branches or the
 * loop that it ends, lowering their nodes in scopes of their own. */
#include "import/tensorflow/control.h"

/* ---- Frames ---- */

static kiln_tf_vertex *source_of(const kiln_tf_vertex *vertex, int input) {
  return input < vertex->data_count ? vertex->inputs[input].from : NULL;
}

static bool is_kind(const kiln_tf_vertex *vertex, const char *kind) {
  return vertex && vertex->op &&
         kiln_is(vertex->op->name + (strncmp(vertex->op->name, "Ref", 3) ? 0 : 3), kind);
}

/* Which input of a Merge comes from a node of that kind, or -1. */
static int input_from(const kiln_tf_vertex *merge, const char *kind) {
  for (int i = 0; merge->data_count == 2 && i < 2; i++)
    if (is_kind(source_of(merge, i), kind)) return i;
  return -1;
}

static void add_enter(kiln_map *frames, kiln_tf_vertex *enter) {
  const tf_value *name = kiln_tf_node_attr(enter->message, "frame_name");
  if (!name || name->kind_case != KILN__TF__VALUE__KIND_S || !name->s.len || enter->data_count != 1)
    return;
  kiln_tf_frame *frame = kiln_map_get(frames, name->s.data, name->s.len);
  if (!frame)
    kiln_map_put(frames, name->s.data, name->s.len,
                 frame = KILN_NEW(frames->arena, kiln_tf_frame, 1));
  enter->frame = frame;
  enter->place = (int)frame->enter_count;
  size_t count = frame->enter_count;
  KILN_APPEND(frames->arena, frame->needs, count, enter->inputs[0]);
  KILN_APPEND(frames->arena, frame->enters, frame->enter_count, enter);
}

static void add_merge(kiln_arena *scratch, kiln_tf_vertex *merge) {
  const int first = input_from(merge, "Enter");
  if (first < 0 || input_from(merge, "NextIteration") < 0 || !source_of(merge, first)->frame)
    return;
  merge->frame = source_of(merge, first)->frame;
  merge->place = (int)merge->frame->merge_count;
  KILN_APPEND(scratch, merge->frame->merges, merge->frame->merge_count, merge);
}

static void add_exit(kiln_arena *scratch, kiln_tf_vertex *exit) {
  const kiln_tf_vertex *gate = source_of(exit, 0);
  const kiln_tf_vertex *merge = is_kind(gate, "Switch") ? source_of(gate, 0) : NULL;
  if (!is_kind(merge, "Merge") || !merge->frame || gate->data_count != 2) return;
  exit->frame = merge->frame;
  exit->place = merge->place;
  exit->frame->condition = gate->inputs[1];
  KILN_APPEND(scratch, exit->frame->exits, exit->frame->exit_count, exit);
}

void kiln_tf_find_frames(kiln_arena *scratch, kiln_tf_body *body) {
  kiln_map frames = {.arena = scratch};
  kiln_tf_vertex *const end = body->vertices + body->count;
  for (kiln_tf_vertex *vertex = body->vertices; vertex < end; vertex++)
    if (is_kind(vertex, "Enter")) add_enter(&frames, vertex);
  for (kiln_tf_vertex *vertex = body->vertices; vertex < end; vertex++)
    if (is_kind(vertex, "Merge")) add_merge(scratch, vertex);
  for (kiln_tf_vertex *vertex = body->vertices; vertex < end; vertex++)
    if (is_kind(vertex, "Exit")) add_exit(scratch, vertex);
}

/* ---- Forks: the Switches that the two inputs of a Merge come from ---- */

typedef struct kiln_tf_fork {
  kiln_tf_edge *needs; /* for each Switch, its value and then its condition */
  size_t need_count;
  int when_true; /* which input of the Merge */
} kiln_tf_fork;

typedef struct tracing {
  kiln_tf_import *import;
  kiln_map seen;
  kiln_tf_edge *queue;
  size_t count;
  int depth;
} tracing;

static kiln_status *trace_fork(kiln_tf_import *import, kiln_tf_vertex *merge, int depth);

static kiln_status *needs_at(kiln_tf_import *import, kiln_tf_vertex *vertex, int depth,
                             const kiln_tf_edge **edges, int *count) {
  *edges = vertex->inputs;
  *count = vertex->data_count;
  if (is_kind(vertex, "Exit")) {
    if (!vertex->frame) return kiln_invalid("it does not leave a loop");
    *edges = vertex->frame->needs;
    *count = (int)vertex->frame->enter_count;
  } else if (is_kind(vertex, "Merge") && vertex->data_count != 1) {
    if (!vertex->fork) KILN_TRY(trace_fork(import, vertex, depth + 1));
    *edges = vertex->fork->needs;
    *count = (int)vertex->fork->need_count;
  }
  return NULL;
}

kiln_status *kiln_tf_needs(kiln_tf_import *import, kiln_tf_vertex *vertex,
                           const kiln_tf_edge **edges, int *count) {
  return needs_at(import, vertex, 0, edges, count);
}

/* A node without data inputs is tied to its branch by a control input. */
static kiln_status *trace_through(tracing *t, kiln_tf_vertex *vertex) {
  const kiln_tf_edge *edges;
  int count;
  KILN_TRY(needs_at(t->import, vertex, t->depth, &edges, &count));
  if (!vertex->data_count) count = vertex->input_count;
  KILN_TRY(kiln_import_spend(t->import->base, 1 + (size_t)count / 4));
  for (int i = 0; i < count; i++) KILN_APPEND(t->seen.arena, t->queue, t->count, edges[i]);
  return NULL;
}

/* Sets a bit of `*sides` for each output of a Switch that `start` comes from. */
static kiln_status *trace_branch(tracing t, kiln_tf_edge start, kiln_tf_fork *fork,
                                 unsigned *sides) {
  KILN_APPEND(t.seen.arena, t.queue, t.count, start);
  for (size_t next = 0; next < t.count; next++) {
    kiln_tf_vertex *vertex = t.queue[next].from;
    const bool switches = is_kind(vertex, "Switch") && vertex->data_count == 2;
    if (switches) *sides |= t.queue[next].index ? 2 : 1;
    if (kiln_recall(&t.seen, vertex) || is_kind(vertex, "Enter")) continue;
    kiln_remember(&t.seen, vertex, vertex);
    if (!switches) KILN_TRY(trace_through(&t, vertex));
    for (int i = 0; switches && i < 2; i++)
      KILN_APPEND(t.seen.arena, fork->needs, fork->need_count, vertex->inputs[i]);
  }
  return NULL;
}

static kiln_status *trace_fork(kiln_tf_import *import, kiln_tf_vertex *merge, int depth) {
  kiln_arena *scratch = import->base->scratch;
  if (depth > KILN_MAX_NESTING)
    return kiln_unsupported("branches nest more than %d deep", KILN_MAX_NESTING);
  kiln_tf_fork *fork = KILN_NEW(scratch, kiln_tf_fork, 1);
  unsigned sides[2] = {0};
  for (int i = 0; merge->data_count == 2 && !merge->frame && i < 2; i++)
    KILN_TRY(trace_branch((tracing){import, {scratch}, .depth = depth}, merge->inputs[i], fork,
                          &sides[i]));
  if (sides[0] * sides[1] != 2)
    return kiln_unsupported("expected Merge '%s' to join the two branches of one condition",
                            merge->message->name);
  fork->when_true = sides[1] == 2;
  merge->fork = fork;
  return NULL;
}

/* ---- Branches ---- */

static kiln_value *fetch(kiln_lowering *op, kiln_tf_scope *scope, kiln_tf_edge edge) {
  kiln_value *value = NULL;
  if (!op->status) op->status = kiln_tf_fetch(scope, edge, &value);
  return value;
}

static void build_branch(kiln_lowering *op, void *user, bool holds, kiln_value **results) {
  const kiln_tf_vertex *merge = user;
  kiln_tf_scope scope = kiln_tf_inner_scope(op);
  results[0] = fetch(op, &scope, merge->inputs[holds == merge->fork->when_true]);
}

static bool are_equal(const kiln_value *a, const kiln_value *b) {
  double x, y;
  return a == b || (kiln_fact_scalar(&a->fact, &x) && kiln_fact_scalar(&b->fact, &y) && x == y);
}

static void lower_merge(kiln_lowering *op) {
  kiln_tf_vertex *merge = kiln_tf_site_of(op)->vertex;
  kiln_value *const *in = op->node.inputs;
  if (!merge->fork) {
    op->node.outputs[0] = in[0];
    return;
  }
  for (int i = 3; i < op->node.input_count; i += 2)
    if (!are_equal(kiln_tf_read(op, in[i]), kiln_tf_read(op, in[1])))
      kiln_failed(op, kiln_unsupported("its inputs depend on several conditions; expected one"));
  kiln_tf_build_if(op, in[1], build_branch, merge, op->node.outputs, 1);
  kiln_value *holds = kiln_build_cast(op, kiln_tf_read(op, in[1]), KILN_BOOL);
  op->node.outputs[1] =
      kiln_build_cast(op, merge->fork->when_true ? holds : BUILD(op, "Not", holds), KILN_INT32);
}

static void lower_switch(kiln_lowering *op) {
  if (!kiln_tf_site_of(op)->scope->outer)
    kiln_failed(op, kiln_unsupported("an output is read inside one of its branches; expected the "
                                     "Merge that ends them"));
  op->node.outputs[0] = op->node.outputs[1] = op->node.inputs[0];
}

/* ---- Loops ---- */

static kiln_tf_scope iteration_scope(kiln_lowering *op, const kiln_tf_frame *frame,
                                     kiln_value *const *state) {
  kiln_tf_scope scope = kiln_tf_inner_scope(op);
  kiln_failed(op, kiln_import_spend(op->import, frame->enter_count + frame->merge_count));
  for (size_t i = 0; i < frame->enter_count; i++)
    kiln_tf_define(&scope, (kiln_tf_edge){frame->enters[i]}, op->node.inputs[i]);
  for (size_t i = 0; i < frame->merge_count; i++)
    kiln_tf_define(&scope, (kiln_tf_edge){frame->merges[i]}, state[i]);
  return scope;
}

static kiln_value *test_loop(kiln_lowering *op, void *user, kiln_value *const *state) {
  const kiln_tf_frame *frame = user;
  kiln_tf_scope scope = iteration_scope(op, frame, state);
  return fetch(op, &scope, frame->condition);
}

static kiln_tf_edge next_of(const kiln_tf_vertex *merge) {
  return merge->inputs[input_from(merge, "NextIteration")];
}

static void step_loop(kiln_lowering *op, void *user, kiln_value *const *state, kiln_value **next) {
  const kiln_tf_frame *frame = user;
  kiln_tf_scope scope = iteration_scope(op, frame, state);
  for (size_t i = 0; i < frame->merge_count; i++)
    next[i] = fetch(op, &scope, next_of(frame->merges[i]));
}

static bool passes_through(const kiln_tf_vertex *merge) {
  enum { MAX_STEPS = 16 };
  const kiln_tf_vertex *vertex = source_of(next_of(merge).from, 0);
  for (int i = 0; i < MAX_STEPS && (is_kind(vertex, "Identity") || is_kind(vertex, "Switch")); i++)
    vertex = source_of(vertex, 0);
  return vertex == merge;
}

/* The first Exit that is needed builds the loop, for all of them. */
static void lower_exit(kiln_lowering *op) {
  const kiln_tf_site *site = kiln_tf_site_of(op);
  kiln_tf_frame *frame = site->vertex->frame;
  kiln_value **state = KILN_NEW(op->import->scratch, kiln_value *, frame->merge_count);
  bool *fixed = KILN_NEW(op->import->scratch, bool, frame->merge_count);
  for (size_t i = 0; i < frame->merge_count; i++) {
    const kiln_tf_vertex *merge = frame->merges[i];
    state[i] = op->node.inputs[source_of(merge, input_from(merge, "Enter"))->place];
    fixed[i] = passes_through(merge);
  }
  const kiln_tf_loop loop = {(int)frame->merge_count, test_loop, step_loop, fixed, frame};
  kiln_tf_build_while(op, &loop, state);
  for (size_t i = 0; !op->status && i < frame->exit_count; i++)
    kiln_tf_define(site->scope, (kiln_tf_edge){frame->exits[i]}, state[frame->exits[i]->place]);
}

static void lower_pass(kiln_lowering *op) { op->node.outputs[0] = op->node.inputs[0]; }

static void lower_enter(kiln_lowering *op) {
  kiln_failed(op, kiln_unsupported("an output is read inside its loop; expected an Exit"));
}

#define ENTER "frame_name is_constant parallel_iterations"

const kiln_tf_operator kiln_tf_frame_operators[] = {
    {"Enter", 1, 1, lower_enter, "", ENTER},
    {"Exit", 1, 1, lower_exit, "Loop", .flags = KILN_TF_FORWARDS},
    {"LoopCond", 1, 1, lower_pass, "", .flags = KILN_TF_FORWARDS},
    {"Merge", 1, 2, lower_merge, "If", NULL, "output value_index", KILN_TF_FORWARDS},
    {"NextIteration", 1, 1, lower_pass, "", .flags = KILN_TF_FORWARDS},
    {"RefEnter", 1, 1, lower_enter, "", ENTER},
    {"RefSwitch", 2, 2, lower_switch, "", NULL, "output_false output_true", KILN_TF_FORWARDS},
    {"Switch", 2, 2, lower_switch, "", NULL, "output_false output_true", KILN_TF_FORWARDS},
    {0},
};
