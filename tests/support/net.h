/* Whole graphs for tests of the runtime, and an oracle that needs no planner. */
#ifndef KILN_TESTS_SUPPORT_NET_H
#define KILN_TESTS_SUPPORT_NET_H

#include "runtime/model.h"
#include "support/node.h"

kiln_graph *test_graph(void);
/* A size of -1 is the symbol "n". */
kiln_value *test_input(kiln_graph *graph, const char *name, kiln_type type, test_shape shape);
/* Float32, uniform in [-1, 1). */
kiln_value *test_weights(kiln_graph *graph, test_rng *rng, test_shape shape);

#define TEST_VALUES(...) \
  (kiln_value *const[]){__VA_ARGS__}, (int)KILN_COUNT(((kiln_value *const[]){__VA_ARGS__}))

/* These add and infer a node, with one output, of TEST_VALUES. */
kiln_value *test_apply(kiln_graph *graph, const kiln_op *op, kiln_value *const *inputs, int count);
kiln_value *test_apply_on_axis(kiln_graph *graph, const kiln_op *op, int axis,
                               kiln_value *const *inputs, int count);
/* Positions [begin, end) of one axis. */
kiln_value *test_slice(kiln_graph *graph, kiln_value *x, int axis, int64_t begin, int64_t end);

kiln_context *test_context(int threads);
/* Takes over the graph, and runs no passes. */
kiln_model *test_model(kiln_context *context, kiln_graph *graph);

/* A float32 tensor, uniform in [-1, 1), that ends at a guard page and lives with `arena`. */
kiln_tensor test_tensor(kiln_arena *arena, test_rng *rng, const char *name, test_shape shape);
kiln_request test_request(const kiln_tensor *inputs, size_t count);

/* Compares a run's outputs with those of the graph's references, run one node after the other with
 * a buffer for each value. `inputs` are in the graph's order. */
void test_expect_outputs(const kiln_graph *graph, const kiln_tensor *inputs, const kiln_run *run);

#endif
