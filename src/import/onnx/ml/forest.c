/* Every kind of branch becomes tests of "at most", in an order where children follow parents. */
#include "import/onnx/ml/forest.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Splits are made children first, and fill their lists from the end. */
typedef struct splits {
  double *thresholds;
  int32_t *tests, *children;
  size_t room, count;
  int64_t features;
} splits;

static int32_t add_split(splits *s, int64_t feature, double threshold, bool nan_is_high,
                         int32_t low, int32_t high) {
  const size_t at = s->room - ++s->count;
  s->thresholds[at] = threshold;
  s->tests[at] = (int32_t)(2 * feature + nan_is_high);
  s->children[2 * at] = low;
  s->children[2 * at + 1] = high;
  return (int32_t)at;
}

/* The threshold that admits what is less than `value`. Subnormals count as zero. */
static double below(double value) {
  return value == 0 ? -DBL_MIN : value == -INFINITY ? NAN : nextafter(value, -INFINITY);
}

/* A binary search in sorted `members`. NaN goes to `no`. */
static int32_t add_search(splits *s, int64_t feature, const double *members, size_t count,
                          int32_t yes, int32_t no) {
  if (!count) return no;
  const size_t half = count / 2;
  const int32_t low = add_search(s, feature, members, half, yes, no);
  const int32_t high = add_search(s, feature, members + half + 1, count - half - 1, yes, no);
  const int32_t rest = add_split(s, feature, members[half], false, yes, high);
  return add_split(s, feature, below(members[half]), false, low, rest);
}

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static size_t most_splits(const kiln_branch *b) {
  return b->mode < KILN_BRANCH_EQ ? 1 : 3 + 2 * b->member_count;
}

static int32_t add_branch(splits *s, const kiln_branch *b, int32_t yes, int32_t no) {
  const int32_t if_nan = b->nan_is_true || b->mode == KILN_BRANCH_NEQ ? yes : no;
  s->features = KILN_MAX(s->features, b->feature + 1);
  if (b->mode < KILN_BRANCH_EQ) {
    const bool low_is_true = b->mode <= KILN_BRANCH_LT || isnan(b->threshold);
    const bool excludes = b->mode == KILN_BRANCH_LT || b->mode == KILN_BRANCH_GTE;
    return add_split(s, b->feature, excludes ? below(b->threshold) : b->threshold,
                     low_is_true != b->nan_is_true, low_is_true ? yes : no, low_is_true ? no : yes);
  }
  const bool is_set = b->mode == KILN_BRANCH_MEMBER, differs = b->mode == KILN_BRANCH_NEQ;
  if (b->member_count) qsort(b->members, b->member_count, sizeof(double), by_value);
  const int32_t outside = differs ? yes : no;
  const int32_t search =
      add_search(s, b->feature, is_set ? b->members : &b->threshold,
                 is_set ? b->member_count : !isnan(b->threshold), differs ? no : yes, outside);
  return if_nan == outside ? search : add_split(s, b->feature, INFINITY, true, search, if_nan);
}

typedef struct walk {
  const kiln_file_forest *forest;
  splits splits;
  enum visit { UNSEEN, OPEN, DONE } * visits;
  int32_t *places; /* among the splits, of each branch that is done */
  int32_t *stack;
} walk;

static int32_t place_of(const walk *w, int32_t place) {
  return place < 0 ? place : w->places[place];
}

static bool is_done(const walk *w, int32_t place) { return place < 0 || w->visits[place] == DONE; }

/* Depth first, without recursion. Branches may share children. */
static kiln_status *add_tree(walk *w, int32_t root) {
  size_t depth = 0;
  if (!is_done(w, root)) w->stack[depth++] = root;
  while (depth) {
    const int32_t at = w->stack[depth - 1];
    const kiln_branch *b = &w->forest->branches[at];
    w->visits[at] = OPEN;
    const int32_t next = is_done(w, b->if_false) ? b->if_true : b->if_false;
    if (!is_done(w, next)) {
      if (w->visits[next] == OPEN) return kiln_invalid("node %d is its own ancestor", next);
      w->stack[depth++] = next;
      continue;
    }
    if (b->feature < 0 || b->feature >= KILN_MAX_TREE_ITEMS)
      return kiln_invalid("node %d reads feature %" PRId64 "; expected 0 to %d", at, b->feature,
                          KILN_MAX_TREE_ITEMS - 1);
    w->places[at] = add_branch(&w->splits, b, place_of(w, b->if_true), place_of(w, b->if_false));
    w->visits[at] = DONE;
    depth--;
  }
  return NULL;
}

static kiln_value *list(kiln_lowering *op, kiln_type type, const void *data, size_t count) {
  return kiln_build_list(op, (kiln_list){"", type, count, data});
}

/* Counts places from the first split that was filled. */
static kiln_value *list_places(kiln_lowering *op, int32_t *places, size_t count, size_t first) {
  for (size_t i = 0; i < count; i++) places[i] -= places[i] < 0 ? 0 : (int32_t)first;
  return list(op, KILN_INT32, places, count);
}

/* Sets the thresholds, tests, children and roots, and returns the number of features. */
static int64_t build_splits(kiln_lowering *op, const kiln_file_forest *forest, kiln_value *out[4]) {
  kiln_arena *arena = op->import->scratch;
  const size_t count = forest->branch_count;
  size_t room = 0;
  for (size_t i = 0; i < count; i++) room += most_splits(&forest->branches[i]);
  walk w = {forest,
            {KILN_NEW(arena, double, room), KILN_NEW(arena, int32_t, room),
             KILN_NEW(arena, int32_t, 2 * room), room},
            KILN_NEW(arena, enum visit, count),
            KILN_NEW(arena, int32_t, count),
            KILN_NEW(arena, int32_t, count)};
  int32_t *roots = KILN_NEW(arena, int32_t, forest->root_count);
  for (size_t i = forest->root_count; i-- > 0 && !kiln_failed(op, add_tree(&w, forest->roots[i]));)
    roots[i] = place_of(&w, forest->roots[i]);
  const splits *s = &w.splits;
  const size_t first = room - s->count;
  out[0] = list(op, KILN_FLOAT64, s->thresholds + first, s->count);
  out[1] = list(op, KILN_INT32, s->tests + first, s->count);
  out[2] = list_places(op, s->children + 2 * first, 2 * s->count, first);
  out[3] = list_places(op, roots, forest->root_count, first);
  return s->features;
}

/* Forests list a zero for each class that a leaf lacks. */
static bool counts(const kiln_file_forest *forest, const kiln_vote *vote) {
  return vote->weight != 0 || forest->rule != KILN_VOTE_SUM;
}

/* Sets the starts, targets and weights, sorted by leaf. */
static void build_votes(kiln_lowering *op, const kiln_file_forest *forest, kiln_value *out[3]) {
  kiln_arena *arena = op->import->scratch;
  const kiln_vote *votes = forest->votes;
  int32_t *starts = KILN_NEW(arena, int32_t, forest->leaf_count + 1);
  for (size_t i = 0; i < forest->vote_count && !op->status; i++) {
    if (votes[i].target < 0 || votes[i].target >= forest->targets)
      kiln_failed(op,
                  kiln_invalid("a leaf has a weight for target %" PRId64 ", but there are %" PRId64,
                               votes[i].target, forest->targets));
    starts[votes[i].leaf] += counts(forest, &votes[i]);
  }
  for (size_t leaf = 0; leaf < forest->leaf_count; leaf++) starts[leaf + 1] += starts[leaf];
  const size_t total = (size_t)starts[forest->leaf_count];
  int32_t *targets = KILN_NEW(arena, int32_t, total);
  double *weights = KILN_NEW(arena, double, total);
  for (size_t i = forest->vote_count; i-- > 0 && !op->status;) {
    if (!counts(forest, &votes[i])) continue;
    const int32_t at = --starts[votes[i].leaf];
    targets[at] = (int32_t)votes[i].target;
    weights[at] = votes[i].weight;
  }
  out[0] = list(op, KILN_INT32, starts, forest->leaf_count + 1);
  out[1] = list(op, KILN_INT32, targets, total);
  out[2] = list(op, KILN_FLOAT64, weights, total);
}

kiln_value *kiln_build_forest(kiln_lowering *op, const kiln_file_forest *forest) {
  if (forest->targets < 1 || forest->targets > KILN_MAX_TREE_ITEMS)
    kiln_failed(op, kiln_invalid("has %" PRId64 " targets; expected 1 to %d", forest->targets,
                                 KILN_MAX_TREE_ITEMS));
  if (op->status) return &op->placeholder;
  kiln_value *x = op->node.inputs[0], *inputs[8];
  inputs[0] = kiln_build_rows(op, x, x->fact.type == KILN_FLOAT64 ? KILN_FLOAT64 : KILN_FLOAT32);
  const int64_t features = build_splits(op, forest, inputs + 1);
  build_votes(op, forest, inputs + 5);
  return kiln_build(op, "Trees",
                    ATTRS(AS_INT("features", features), AS_INT("targets", forest->targets),
                          AS_INT("rule", forest->rule)),
                    inputs, KILN_COUNT(inputs));
}
