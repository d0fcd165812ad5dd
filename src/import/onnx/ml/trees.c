/* The three operators that hold tree ensembles. */
#include <inttypes.h>
#include <math.h>

#include "import/onnx/ml/forest.h"
#include "ops/text/key_index.h"

/* Numbered as TreeEnsemble does. */
enum { AVERAGE, SUM, MIN, MAX };

static bool is_within_limit(kiln_lowering *op, kiln_list list) {
  if (list.count > KILN_MAX_TREE_ITEMS)
    kiln_failed(op, kiln_unsupported("attribute '%s' has %zu elements; the limit is %d", list.name,
                                     list.count, KILN_MAX_TREE_ITEMS));
  return kiln_list_holds(op, list, false);
}

static kiln_list numbers(kiln_lowering *op, kiln_list list, size_t count) {
  if (is_within_limit(op, list)) kiln_list_has(op, list, count);
  return list;
}

/* What all three say alike of each node. */
static void read_branches(kiln_lowering *op, kiln_list thresholds, kiln_file_forest *forest) {
  const kiln_list features = LIST(op, "nodes_featureids");
  const kiln_list tracks = LIST(op, "nodes_missing_value_tracks_true");
  const size_t count = features.count;
  numbers(op, thresholds, count);
  if (tracks.count) kiln_list_has(op, tracks, count);
  if (op->status) return;
  forest->branches = KILN_NEW(op->import->scratch, kiln_branch, count);
  forest->branch_count = count;
  for (size_t i = 0; i < count; i++)
    forest->branches[i] = (kiln_branch){.nan_is_true = tracks.count && kiln_list_integer(tracks, i),
                                        .feature = kiln_list_integer(features, i),
                                        .threshold = kiln_list_real(thresholds, i)};
}

static kiln_value *aggregate(kiln_lowering *op, kiln_file_forest *forest, int64_t function) {
  forest->rule = function == MIN ? KILN_VOTE_MIN : function == MAX ? KILN_VOTE_MAX : KILN_VOTE_SUM;
  kiln_value *y = kiln_build_forest(op, forest);
  if (function != AVERAGE) return y;
  return BUILD(op, "Div", y, kiln_build_scalar_like(op, y, (double)forest->root_count));
}

/* ---- TreeEnsemble, whose nodes and leaves are known by their positions ---- */

static int64_t bounded(kiln_lowering *op, const char *name, int64_t value, size_t count) {
  if ((uint64_t)value < count) return value;
  kiln_failed(
      op, kiln_invalid("attribute '%s' holds %" PRId64 "; expected at least 0 and below %zu", name,
                       value, count));
  return 0;
}

static int32_t read_place(kiln_lowering *op, const kiln_file_forest *forest, kiln_list ids,
                          size_t index, bool is_leaf) {
  const int32_t id = (int32_t)bounded(op, ids.name, kiln_list_integer(ids, index),
                                      is_leaf ? forest->leaf_count : forest->branch_count);
  return is_leaf ? ~id : id;
}

static void read_links(kiln_lowering *op, kiln_file_forest *forest) {
  const size_t count = forest->branch_count;
  const kiln_list yes = numbers(op, LIST(op, "nodes_truenodeids"), count);
  const kiln_list no = numbers(op, LIST(op, "nodes_falsenodeids"), count);
  const kiln_list yes_ends = numbers(op, LIST(op, "nodes_trueleafs"), count);
  const kiln_list no_ends = numbers(op, LIST(op, "nodes_falseleafs"), count);
  const kiln_list roots = LIST(op, "tree_roots");
  for (size_t i = 0; i < count && !op->status; i++) {
    forest->branches[i].if_true = read_place(op, forest, yes, i, kiln_list_integer(yes_ends, i));
    forest->branches[i].if_false = read_place(op, forest, no, i, kiln_list_integer(no_ends, i));
  }
  forest->roots = KILN_NEW(op->import->scratch, int32_t, roots.count);
  forest->root_count = roots.count;
  for (size_t i = 0; i < roots.count && !op->status; i++)
    forest->roots[i] = read_place(op, forest, roots, i, false);
}

/* NaN ends each set of members. */
static void read_modes(kiln_lowering *op, kiln_file_forest *forest) {
  const kiln_list modes = numbers(op, LIST(op, "nodes_modes"), forest->branch_count);
  const kiln_list members = LIST(op, "membership_values");
  if (!is_within_limit(op, members)) return;
  double *values = KILN_NEW(op->import->scratch, double, members.count);
  for (size_t i = 0; i < members.count; i++) values[i] = kiln_list_real(members, i);
  for (size_t i = 0, at = 0; i < modes.count && !op->status; i++) {
    kiln_branch *b = &forest->branches[i];
    b->mode = bounded(op, modes.name, kiln_list_integer(modes, i), KILN_BRANCH_MEMBER + 1);
    if (b->mode != KILN_BRANCH_MEMBER) continue;
    if (at >= members.count) {
      kiln_failed(op, kiln_invalid("'membership_values' has no set for node %zu", i));
      return;
    }
    for (b->members = values + at; at < members.count && !isnan(values[at++]);) b->member_count++;
  }
}

static void lower_ensemble(kiln_lowering *op) {
  const kiln_node *node = &op->node;
  const kiln_list targets = LIST(op, "leaf_targetids");
  const kiln_list weights = numbers(op, LIST(op, "leaf_weights"), targets.count);
  kiln_file_forest forest = {.votes = KILN_NEW(op->import->scratch, kiln_vote, targets.count),
                             .vote_count = targets.count,
                             .leaf_count = targets.count,
                             .targets = kiln_attr_int(node, "n_targets", 1)};
  for (size_t i = 0; i < targets.count && !op->status; i++)
    forest.votes[i] = (kiln_vote){i, kiln_list_integer(targets, i), kiln_list_real(weights, i)};
  read_branches(op, LIST(op, "nodes_splits"), &forest);
  read_links(op, &forest);
  read_modes(op, &forest);
  const int64_t function =
      bounded(op, "aggregate_function", kiln_attr_int(node, "aggregate_function", SUM), MAX + 1);
  const kiln_transform transform = bounded(
      op, "post_transform", kiln_attr_int(node, "post_transform", 0), KILN_TRANSFORM_PROBIT + 1);
  kiln_value *y = kiln_build_regression(op, aggregate(op, &forest, function),
                                        (size_t)forest.targets, transform);
  node->outputs[0] = BUILD(op, "CastLike", y, node->inputs[0]);
}

/* ---- The older two, whose nodes and leaves are known by a tree's id and their own ---- */

typedef struct numbered {
  kiln_list trees;
  const kiln_key_index *index;
  bool *is_leaf;
} numbered;

static int64_t key_of(kiln_lowering *op, int64_t tree, int64_t id) {
  if (tree != (int32_t)tree || id != (int32_t)id)
    kiln_failed(op, kiln_unsupported("the ids of trees and nodes must fit 32 bits"));
  return (int64_t)((uint64_t)tree << 32 | (uint32_t)id);
}

/* The position of the node that item `i` of the two lists names. */
static int32_t find_node(kiln_lowering *op, const numbered *nodes, kiln_list trees, kiln_list ids,
                         size_t i) {
  const int64_t tree = kiln_list_integer(trees, i), id = kiln_list_integer(ids, i);
  int32_t position;
  kiln_key_index_find(nodes->index, &(int64_t){key_of(op, tree, id)}, 1, &position);
  if (position >= 0) return position;
  kiln_failed(op,
              kiln_invalid("'%s' names node %" PRId64 " of tree %" PRId64 ", which does not exist",
                           ids.name, id, tree));
  return 0;
}

static int32_t place_at(const numbered *nodes, int32_t position) {
  return nodes->is_leaf[position] ? ~position : position;
}

static bool is_named(kiln_string text, const char *name) {
  return text.size == strlen(name) && !memcmp(text.data, name, text.size);
}

static void read_named_modes(kiln_lowering *op, kiln_file_forest *forest, bool *is_leaf) {
  static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                      "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const kiln_list modes = LIST(op, "nodes_modes");
  if (!kiln_list_holds(op, modes, true) || !kiln_list_has(op, modes, forest->branch_count)) return;
  for (size_t i = 0; i < modes.count && !op->status; i++) {
    const kiln_string name = ((const kiln_string *)modes.data)[i];
    is_leaf[i] = is_named(name, "LEAF");
    if (is_leaf[i]) continue;
    size_t mode = 0;
    while (mode < KILN_COUNT(names) && !is_named(name, names[mode])) mode++;
    forest->branches[i].mode = (kiln_branch_mode)mode;
    if (mode == KILN_COUNT(names))
      kiln_failed(op, kiln_invalid("node %zu has the mode '%.*s'; expected LEAF or one such as %s",
                                   i, (int)KILN_MIN(name.size, 40), name.data, names[0]));
  }
}

/* A tree's root is its first node. */
static numbered read_numbered_nodes(kiln_lowering *op, kiln_file_forest *forest) {
  kiln_arena *arena = op->import->scratch;
  read_branches(op, LIST(op, "nodes_values", "nodes_values_as_tensor"), forest);
  const size_t count = forest->leaf_count = forest->branch_count;
  if (!count) kiln_failed(op, kiln_invalid("has no nodes; expected at least one"));
  const kiln_list ids = numbers(op, LIST(op, "nodes_nodeids"), count);
  const kiln_list yes = numbers(op, LIST(op, "nodes_truenodeids"), count);
  const kiln_list no = numbers(op, LIST(op, "nodes_falsenodeids"), count);
  numbered nodes = {numbers(op, LIST(op, "nodes_treeids"), count), NULL,
                    KILN_NEW(arena, bool, count)};
  read_named_modes(op, forest, nodes.is_leaf);
  int64_t *keys = KILN_NEW(arena, int64_t, count);
  kiln_map seen = {.arena = arena};
  for (size_t i = 0; i < count && !op->status; i++) {
    const int64_t *tree = (const int64_t *)nodes.trees.data + i;
    keys[i] = key_of(op, *tree, kiln_list_integer(ids, i));
    if ((i && tree[-1] == *tree) || kiln_map_get(&seen, tree, sizeof *tree)) continue;
    kiln_map_put(&seen, tree, sizeof *tree, keys);
    KILN_APPEND(arena, forest->roots, forest->root_count, place_at(&nodes, (int32_t)i));
  }
  const kiln_view all = {KILN_INT64, 1, {(int64_t)count}, count, keys};
  nodes.index = kiln_key_index_build(&all, kiln_arena_alloc(arena, kiln_key_index_bytes(&all), 1));
  for (size_t i = 0; i < count && !op->status; i++) {
    if ((size_t)find_node(op, &nodes, nodes.trees, ids, i) != i)
      kiln_failed(op, kiln_invalid("tree %" PRId64 " has two nodes with the id %" PRId64,
                                   kiln_list_integer(nodes.trees, i), kiln_list_integer(ids, i)));
    if (nodes.is_leaf[i]) continue;
    forest->branches[i].if_true = place_at(&nodes, find_node(op, &nodes, nodes.trees, yes, i));
    forest->branches[i].if_false = place_at(&nodes, find_node(op, &nodes, nodes.trees, no, i));
  }
  return nodes;
}

static kiln_file_forest read_numbered(kiln_lowering *op, int64_t target_count) {
  kiln_file_forest forest = {.targets = target_count};
  const numbered nodes = read_numbered_nodes(op, &forest);
  const kiln_list targets = LIST(op, "target_ids", "class_ids");
  const size_t count = targets.count;
  const kiln_list trees = numbers(op, LIST(op, "target_treeids", "class_treeids"), count);
  const kiln_list ids = numbers(op, LIST(op, "target_nodeids", "class_nodeids"), count);
  const kiln_list weights = numbers(op,
                                    LIST(op, "target_weights", "target_weights_as_tensor",
                                         "class_weights", "class_weights_as_tensor"),
                                    count);
  forest.votes = KILN_NEW(op->import->scratch, kiln_vote, count);
  for (size_t i = 0; i < count && !op->status; i++)
    forest.votes[forest.vote_count++] =
        (kiln_vote){(size_t)find_node(op, &nodes, trees, ids, i), kiln_list_integer(targets, i),
                    kiln_list_real(weights, i)};
  return forest;
}

static kiln_list base_values(kiln_lowering *op) {
  const kiln_list base = LIST(op, "base_values", "base_values_as_tensor");
  kiln_list_holds(op, base, false);
  return base;
}

static kiln_value *add_base(kiln_lowering *op, kiln_value *scores, kiln_list base, size_t targets) {
  if (!base.count || !kiln_list_has(op, base, targets)) return scores;
  return BUILD(op, "Add", scores, BUILD(op, "CastLike", kiln_build_list(op, base), scores));
}

static void lower_regressor(kiln_lowering *op) {
  static const char *const names[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};
  static const int functions[] = {SUM, AVERAGE, MIN, MAX};
  kiln_file_forest forest = read_numbered(op, kiln_attr_int(&op->node, "n_targets", 1));
  const size_t targets = (size_t)forest.targets;
  kiln_value *y =
      aggregate(op, &forest, functions[kiln_ml_choice(op, "aggregate_function", names)]);
  y = kiln_build_cast(op, add_base(op, y, base_values(op), targets), KILN_FLOAT32);
  op->node.outputs[0] = kiln_build_regression(op, y, targets, kiln_ml_transform(op));
}

static bool has_one_target(const kiln_file_forest *forest) {
  for (size_t i = 0; i < forest->vote_count; i++)
    if (forest->votes[i].target != forest->votes[0].target || forest->votes[i].target > 1 ||
        forest->votes[i].target < 0)
      return false;
  return true;
}

/* The one score is the second class's, whichever class the leaves name. It is a probability if no
 * weight is negative and nothing transforms it, and otherwise a margin. */
static void classify_two(kiln_lowering *op, kiln_file_forest *forest, kiln_list labels) {
  const kiln_transform transform = kiln_ml_transform(op);
  bool is_margin = transform == KILN_TRANSFORM_LOGISTIC;
  for (size_t i = 0; i < forest->vote_count; i++) {
    is_margin |= forest->votes[i].weight < 0;
    forest->votes[i].target = 0;
  }
  forest->targets = 1;
  kiln_list base = base_values(op);
  if (!op->status && base.count == 2 && kiln_list_real(base, 0) == kiln_list_real(base, 1))
    base.count = 1;
  kiln_value *score = add_base(op, kiln_build_forest(op, forest), base, 1);
  kiln_ml_classify(
      op, labels, kiln_build_above(op, score, is_margin ? 0 : 0.5),
      kiln_build_both_classes(op, kiln_build_cast(op, score, KILN_FLOAT32), is_margin, transform));
}

static void lower_classifier(kiln_lowering *op) {
  const kiln_list labels = kiln_ml_labels(op);
  kiln_file_forest forest = read_numbered(op, (int64_t)labels.count);
  if (labels.count == 2 && has_one_target(&forest)) {
    classify_two(op, &forest, labels);
    return;
  }
  kiln_value *scores = add_base(op, kiln_build_forest(op, &forest), base_values(op), labels.count);
  kiln_ml_classify(op, labels, kiln_build_best(op, scores),
                   kiln_build_regression(op, kiln_build_cast(op, scores, KILN_FLOAT32),
                                         labels.count, kiln_ml_transform(op)));
}

#define NODES                                                                             \
  SOME_INTS("nodes_featureids"), A_TENSOR("nodes_modes"), SOME_INTS("nodes_truenodeids"), \
      SOME_INTS("nodes_falsenodeids"), SOME_INTS("nodes_missing_value_tracks_true")
/* Hit rates are only hints. */
#define NUMBERED(leaf)                                                                           \
  NODES, SOME_INTS("nodes_treeids"), SOME_INTS("nodes_nodeids"), SOME_FLOATS("nodes_values"),    \
      A_TENSOR("nodes_values_as_tensor"), SOME_FLOATS("nodes_hitrates"),                         \
      A_TENSOR("nodes_hitrates_as_tensor"), SOME_FLOATS("base_values"),                          \
      A_TENSOR("base_values_as_tensor"), A_STRING("post_transform"), SOME_INTS(leaf "_treeids"), \
      SOME_INTS(leaf "_nodeids"), SOME_INTS(leaf "_ids"), SOME_FLOATS(leaf "_weights"),          \
      A_TENSOR(leaf "_weights_as_tensor")

const kiln_composite kiln_onnx_tree_lowerings[] = {
    {{"TreeEnsemble", 1, 1,
      .attrs = KILN_ATTRS(
          NODES, A_TENSOR("nodes_splits"), A_TENSOR("nodes_hitrates"), SOME_INTS("nodes_trueleafs"),
          SOME_INTS("nodes_falseleafs"), A_TENSOR("membership_values"), SOME_INTS("tree_roots"),
          SOME_INTS("leaf_targetids"), A_TENSOR("leaf_weights"), AN_INT("n_targets"),
          AN_INT("aggregate_function"), AN_INT("post_transform"))},
     lower_ensemble,
     "Trees"},
    {{"TreeEnsembleClassifier", 1, 1, 2,
      .attrs = KILN_ATTRS(NUMBERED("class"), SOME_INTS("classlabels_int64s"),
                          SOME_STRINGS("classlabels_strings"))},
     lower_classifier,
     "Trees"},
    {{"TreeEnsembleRegressor", 1, 1,
      .attrs = KILN_ATTRS(NUMBERED("target"), AN_INT("n_targets"), A_STRING("aggregate_function"))},
     lower_regressor,
     "Trees"},
    {{0}},
};
