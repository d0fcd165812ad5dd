/* Tests of one operator node, without the runtime.
 *
 *   test_rng rng = {1};
 *   test_node *t = test_node_create(&kiln_op_matmul, 1, &rng);
 *   kiln_attr_set_int(t->node, "transB", 1);
 *   test_add_random(t, TEST_VARIABLE, KILN_FLOAT32, TEST_SHAPE(m, k), -1, 1);
 *   test_add_random(t, TEST_CONSTANT, KILN_FLOAT32, TEST_SHAPE(n, k), -1, 1);
 *   test_check(t, "gemm*", (test_tolerance){.of_largest = 1e-5});
 *   test_node_destroy(t);
 *
 * A failure prints the node, the kernel set and the layout of the run that failed. */
#ifndef KILN_TESTS_SUPPORT_NODE_H
#define KILN_TESTS_SUPPORT_NODE_H

#include "ops/registry.h"
#include "support/expect.h"
#include "support/random.h"

typedef struct test_shape {
  int rank;
  int64_t dims[KILN_MAX_RANK];
} test_shape;

/* Two arguments: an array and its length. For example, kiln_attr_set_ints(n, "a", TEST_INTS(1)). */
#define TEST_LIST(type, ...) (const type[]){__VA_ARGS__}, KILN_COUNT(((const type[]){__VA_ARGS__}))
#define TEST_INTS(...) TEST_LIST(int64_t, __VA_ARGS__)
#define TEST_REALS(...) TEST_LIST(double, __VA_ARGS__)

#define TEST_SHAPE(...) ((test_shape){KILN_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define TEST_SCALAR ((test_shape){0})

typedef enum test_role {
  TEST_VARIABLE, /* an activation: `plan` does not see its contents */
  TEST_FIXED,    /* not a constant, but known to the rule and to `plan`, like a computed shape */
  TEST_CONSTANT, /* known, and it may be packed */
} test_role;

/* An element passes if |got - want| <= absolute + relative * |want| + of_largest * L, where L is
 * the largest finite magnitude in its tensor. NaN, infinities and integers must always match. */
typedef struct test_tolerance {
  double absolute, relative, of_largest;
} test_tolerance;

#define TEST_EXACT ((test_tolerance){0})
/* The kernel name of a step that leaves the work to the reference. */
#define TEST_REFERENCE "reference"

typedef struct test_node {
  kiln_graph *graph;
  kiln_node *node; /* set attributes on this */
  test_rng *rng;
  kiln_view *in;     /* the dense inputs */
  kiln_view *out;    /* after test_check: the reference's results */
  size_t most_tiles; /* after test_check: the most that any phase had */
} test_node;

/* `rng` must outlive the result. */
test_node *test_node_create(const kiln_op *op, int output_count, test_rng *rng);
void test_node_destroy(test_node *t);

/* ---- Each of these adds the next input ---- */

/* Uniform in [low, high]. Returns the contents, which may be changed until the node is checked. */
void *test_add_random(test_node *t, test_role role, kiln_type type, test_shape shape, double low,
                      double high);
/* The values are converted to `type`. Takes TEST_REALS. */
void test_add_values(test_node *t, test_role role, kiln_type type, test_shape shape,
                     const double *values, size_t count);
/* A constant int64 list. Takes TEST_INTS. */
void test_add_ints(test_node *t, const int64_t *values, size_t count);
/* A constant of rank 0. */
void test_add_scalar(test_node *t, kiln_type type, double value);
void test_leave_out(test_node *t);

/* For test_expect_shape alone. `dims` lists numbers, symbols and their products, such as
 * "batch,4*n,-1". The first adds a tensor of that shape, the second an int64 list with those
 * contents. */
void test_add_symbolic(test_node *t, kiln_type type, const char *dims);
void test_add_symbolic_list(test_node *t, const char *dims);

/* ---- Checks ---- */

/* Runs the shape rule and the reference. Then, on every kernel set that this CPU has and for 1 and
 * 3 threads, plans the node, expects a kernel whose name matches the glob `kernel`, runs its tiles
 * in a random order and compares the results. Each step runs dense and, as far as it allows,
 * pitched, in place and with its inputs or outputs found in each other's columns. All buffers are
 * poisoned and lie against guard pages; inputs and the gaps between rows must not change.
 * If every output is empty, only the rule runs. */
void test_check(test_node *t, const char *kernel, test_tolerance tolerance);

/* After test_check: compares an output of the reference with known values. Takes TEST_REALS. */
void test_expect_output(const test_node *t, int index, test_shape shape, test_tolerance tolerance,
                        const double *values, size_t count);

/* Expects an error that contains `text`: from the rule, or else from the reference and from every
 * tuned step. */
void test_expect_error(test_node *t, const char *text);

/* These run the rule as at load, and compare an output's shape or contents with `dims`, written as
 * for test_add_symbolic. "?" stands for a size that only running tells, and "*" for any other
 * expression. */
void test_expect_shape(test_node *t, int index, const char *dims);
void test_expect_contents(test_node *t, int index, const char *dims);

#endif
