#include "kernels/trees.h"

#include <math.h>

#include "base/type.h"
#include "ops/batch.h"
#include "ops/step.h"
#include "ops/tensor/rule.h"

enum { X, THRESHOLDS, TESTS, CHILDREN, ROOTS, VOTE_STARTS, VOTE_TARGETS, VOTE_WEIGHTS, INPUTS };
enum { MAX_ITEMS = 1 << 28 }; /* of any list, and of features and targets */

typedef struct model {
  size_t splits, trees, leaves, features, targets;
  kiln_vote_rule rule;
  const double *thresholds, *vote_weights;
  const int32_t *tests, *children, *roots, *vote_starts, *vote_targets;
} model;

static size_t length(const kiln_node *node, int input) {
  return (size_t)node->inputs[input]->fact.shape.dims[0].value;
}

static model model_of(const kiln_node *node) {
  kiln_value *const *in = node->inputs;
  return (model){.splits = length(node, THRESHOLDS),
                 .trees = length(node, ROOTS),
                 .leaves = length(node, VOTE_STARTS) - 1,
                 .features = (size_t)kiln_attr_int(node, "features", 0),
                 .targets = (size_t)kiln_attr_int(node, "targets", 1),
                 .rule = (kiln_vote_rule)kiln_attr_int(node, "rule", KILN_VOTE_SUM),
                 .thresholds = in[THRESHOLDS]->fact.data,
                 .vote_weights = in[VOTE_WEIGHTS]->fact.data,
                 .tests = in[TESTS]->fact.data,
                 .children = in[CHILDREN]->fact.data,
                 .roots = in[ROOTS]->fact.data,
                 .vote_starts = in[VOTE_STARTS]->fact.data,
                 .vote_targets = in[VOTE_TARGETS]->fact.data};
}

/* ---- The shape rule ---- */

static bool are_lists(const kiln_node *node) {
  for (int i = THRESHOLDS; i < INPUTS; i++) {
    const kiln_value *list = node->inputs[i];
    const kiln_type type = i == THRESHOLDS || i == VOTE_WEIGHTS ? KILN_FLOAT64 : KILN_INT32;
    if (!kiln_value_is_constant(list) || list->fact.type != type || list->fact.shape.rank != 1 ||
        length(node, i) > MAX_ITEMS)
      return false;
  }
  return length(node, TESTS) == length(node, THRESHOLDS) &&
         length(node, CHILDREN) == 2 * length(node, TESTS) && length(node, VOTE_STARTS) > 0 &&
         length(node, VOTE_TARGETS) == length(node, VOTE_WEIGHTS);
}

static bool is_place(const model *m, int32_t place, size_t first_split) {
  return place < 0 ? ~(size_t)place < m->leaves
                   : (size_t)place >= first_split && (size_t)place < m->splits;
}

static bool is_consistent(const model *m, size_t votes) {
  bool ok = true;
  for (size_t i = 0; i < m->trees; i++) ok &= is_place(m, m->roots[i], 0);
  for (size_t i = 0; i < 2 * m->splits; i++) ok &= is_place(m, m->children[i], i / 2 + 1);
  for (size_t i = 0; i < m->splits; i++) ok &= (size_t)m->tests[i] / 2 < m->features;
  for (size_t i = 0; i <= m->leaves; i++) ok &= (size_t)m->vote_starts[i] <= votes;
  for (size_t i = 0; i < votes; i++) ok &= (size_t)m->vote_targets[i] < m->targets;
  return ok;
}

static kiln_status *trees_infer(const kiln_infer *infer) {
  const kiln_fact *x = infer->in[X];
  if ((x->type != KILN_FLOAT32 && x->type != KILN_FLOAT64) || x->shape.rank != 2)
    return kiln_invalid("the input is %s %s; expected rows of float32 or float64",
                        kiln_type_name(x->type), kiln_shape_label(&x->shape).text);
  if (!are_lists(infer->node)) return kiln_invalid("the trees' lists do not fit each other");
  const model m = model_of(infer->node);
  if (m.features > MAX_ITEMS || m.targets > MAX_ITEMS)
    return kiln_unsupported("has over %d features or targets", MAX_ITEMS);
  /* Constants do not change after load, and a plan should not cost a pass over all nodes. */
  if (!infer->bindings && !is_consistent(&m, length(infer->node, VOTE_TARGETS)))
    return kiln_invalid("the trees refer to nodes, features or targets that do not exist");
  if (kiln_dim_known(x->shape.dims[1]) && (size_t)x->shape.dims[1].value < m.features)
    return kiln_invalid("the input has shape %s; expected at least %zu features in a row",
                        kiln_shape_label(&x->shape).text, m.features);
  infer->out[0] = (kiln_fact){x->type, {2, {x->shape.dims[0], kiln_dim_of((int64_t)m.targets)}}};
  return NULL;
}

/* ---- The reference ---- */

static int32_t find_leaf(const model *m, const kiln_view *x, size_t row, int32_t place) {
  while (place >= 0) {
    const size_t test = (size_t)m->tests[place];
    const double value = kiln_load_real(x->type, x->data, row * x->pitch + test / 2);
    const bool low = isnan(value) ? test % 2 == 0 : value <= m->thresholds[place];
    place = m->children[2 * (size_t)place + !low];
  }
  return ~place;
}

static kiln_status *trees_reference(const kiln_call *call) {
  const model m = model_of(call->node);
  const bool sums = m.rule == KILN_VOTE_SUM;
  double *scores = kiln_alloc(call->allocator, m.targets * sizeof *scores);
  if (!scores) return kiln_out_of_memory();
  for (size_t row = 0; row < kiln_view_rows(call->out); row++) {
    for (size_t i = 0; i < m.targets; i++) scores[i] = sums ? 0 : NAN;
    for (size_t tree = 0; tree < m.trees; tree++) {
      const int32_t leaf = find_leaf(&m, call->in, row, m.roots[tree]);
      for (int32_t v = m.vote_starts[leaf]; v < m.vote_starts[leaf + 1]; v++) {
        double *score = &scores[m.vote_targets[v]];
        *score = sums ? *score + m.vote_weights[v]
                      : (m.rule == KILN_VOTE_MIN ? fmin : fmax)(*score, m.vote_weights[v]);
      }
    }
    for (size_t i = 0; i < m.targets; i++)
      kiln_store_real(call->out->type, call->out->data, row * m.targets + i,
                      !sums && isnan(scores[i]) ? 0 : scores[i]);
  }
  kiln_free(call->allocator, scores, m.targets * sizeof *scores);
  return NULL;
}

/* ---- Packing ---- */

/* After the nodes come the tests that are used, and then each possible test's column. */
typedef struct packed_forest {
  kiln_forest forest;
  _Alignas(KILN_CACHE_LINE) kiln_tree_node nodes[];
} packed_forest;

/* The children of a split share a cache line. */
static size_t pair_of(const model *m, size_t split) {
  return kiln_round_up(m->trees, 2) + 2 * split;
}

static kiln_tree_node pack_node(const model *m, const uint32_t *columns, int32_t place,
                                size_t self) {
  if (place >= 0)
    return (kiln_tree_node){.bound = kiln_tree_key(m->thresholds[place], false),
                            .column = columns[m->tests[place]],
                            .children = (uint32_t)pair_of(m, (size_t)place)};
  kiln_tree_node leaf = {.target = place, .children = (uint32_t)self};
  const int32_t first = m->vote_starts[~place], count = m->vote_starts[~place + 1] - first;
  if (m->rule != KILN_VOTE_SUM) return leaf;
  if (count == 0) leaf.target = 0;
  if (count == 1 && (float)m->vote_weights[first] == m->vote_weights[first]) {
    leaf.weight = (float)m->vote_weights[first];
    leaf.target = m->vote_targets[first];
  }
  return leaf;
}

static void pack_forest(const void *argument, size_t part, void *packed) {
  (void)part;
  const model *m = argument;
  packed_forest *p = packed;
  int32_t *tests = (int32_t *)(p->nodes + pair_of(m, m->splits));
  uint32_t *columns = memset(tests + 2 * m->features, 0, 2 * m->features * sizeof *columns);
  for (size_t i = 0; i < m->splits; i++) columns[m->tests[i]] = 1;
  size_t used = 0;
  for (size_t test = 0; test < 2 * m->features; test++) {
    if (!columns[test]) continue;
    tests[used++] = (int32_t)test;
    columns[test] = (uint32_t)(used * sizeof(uint64_t));
  }
  for (size_t i = 0; i < m->trees; i++) p->nodes[i] = pack_node(m, columns, m->roots[i], i);
  for (size_t i = 0, at = pair_of(m, 0); i < 2 * m->splits; i++, at++)
    p->nodes[at] = pack_node(m, columns, m->children[i], at);
  p->forest = (kiln_forest){p->nodes, m->trees,       m->targets,      tests,          used,
                            m->rule,  m->vote_starts, m->vote_targets, m->vote_weights};
}

/* ---- The step ---- */

typedef struct params {
  const kiln_forest *forest;
  size_t block_rows;
} params;

static kiln_status *run_tile(const kiln_tile *tile) {
  const params *p = tile->params;
  const kiln_view *x = tile->call->in, *y = tile->call->out;
  const size_t size = kiln_type_size(x->type), rows = kiln_view_rows(y);
  const kiln_range groups = kiln_tile_range(tile, kiln_div_up(rows, KILN_TREE_LANES));
  const size_t end = KILN_MIN(groups.end * KILN_TREE_LANES, rows);
  for (size_t row = groups.begin * KILN_TREE_LANES; row < end; row += p->block_rows)
    kiln_forest_run(p->forest, x->type == KILN_FLOAT64, KILN_MIN(end - row, p->block_rows),
                    (const char *)x->data + row * x->pitch * size, x->pitch,
                    (char *)y->data + row * y->pitch * size, tile->scratch);
  return NULL;
}

static kiln_status *trees_plan(const kiln_planning *planning, kiln_step *step) {
  enum { NEAR_CACHE = 16 * 1024, FAR_CACHE = 256 * 1024 };
  const model m = model_of(planning->call.node);
  const size_t node_bytes = pair_of(&m, m.splits) * sizeof(kiln_tree_node);
  const size_t bytes = sizeof(packed_forest) + node_bytes + 4 * m.features * sizeof(int32_t);
  const void *packed;
  KILN_TRY(planning->pack(
      planning, &(kiln_pack_request){CHILDREN, "forest", {0}, bytes, 1, pack_forest, &m}, &packed));
  params *p = KILN_NEW(planning->arena, params, 1);
  p->forest = &((const packed_forest *)packed)->forest;

  /* Each block of rows reads the forest anew, so a large forest gets large blocks and tiles. */
  const bool is_large = node_bytes > 4 * (size_t)FAR_CACHE;
  const size_t rows = kiln_view_rows(planning->call.out);
  const size_t groups = kiln_div_up(rows, KILN_TREE_LANES);
  const size_t group_bytes = kiln_forest_scratch_bytes(p->forest, KILN_TREE_LANES);
  const size_t block_groups = KILN_MAX((is_large ? FAR_CACHE : NEAR_CACHE) / group_bytes, 1);
  p->block_rows = KILN_MIN(block_groups * KILN_TREE_LANES, rows);
  const double depth = log2(2 + (double)m.splits / (double)KILN_MAX(m.trees, 1));
  const double row_ns = depth * (double)m.trees + (double)(p->forest->test_count + m.targets);
  size_t tiles = kiln_tile_count(planning, groups, (double)rows * row_ns);
  if (is_large)
    tiles = KILN_MIN(tiles,
                     kiln_round_up(kiln_div_up(groups, block_groups), (size_t)planning->threads));
  *step = (kiln_step){.kernel = "trees",
                      .params = p,
                      .phases = {{run_tile, tiles}},
                      .scratch_bytes = kiln_forest_scratch_bytes(p->forest, p->block_rows),
                      .pitched_inputs = KILN_INPUT(X)};
  return NULL;
}

const kiln_op kiln_op_trees = {
    .name = "Trees",
    .min_inputs = INPUTS,
    .max_inputs = INPUTS,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"features", KILN_ATTR_INT}, {"targets", KILN_ATTR_INT},
                        {"rule", KILN_ATTR_INT}),
    .infer = trees_infer,
    .reference = trees_reference,
    .plan = trees_plan,
    .batch = kiln_batch_images,
};
