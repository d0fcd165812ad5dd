/* Building a node for a test, and checking its shape rule. */
#include "support/node.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/guarded.h"

test_node *test_node_create(const kiln_op *op, int output_count, test_rng *rng) {
  kiln_graph *graph;
  test_expect_ok(kiln_graph_create(&kiln_system_allocator, &graph));
  test_node *t = KILN_NEW(graph->arena, test_node, 1);
  t->graph = graph;
  t->node = kiln_graph_add_node(graph, NULL, op, "tested", NULL, 0, output_count);
  t->rng = rng;
  return t;
}

void test_node_destroy(test_node *t) { kiln_graph_destroy(t->graph); }

static void add_input(test_node *t, kiln_value *value, kiln_view view) {
  size_t count = (size_t)t->node->input_count;
  kiln_node_set_input(t->node, t->node->input_count, value);
  KILN_APPEND(t->graph->arena, t->in, count, view);
}

static kiln_view add_tensor(test_node *t, test_role role, kiln_type type, test_shape shape) {
  const kiln_fact fact = {.type = type, .shape = kiln_shape_of(shape.dims, shape.rank)};
  kiln_view view = kiln_view_of(&fact);
  view.data =
      test_guarded(t->graph->arena, kiln_view_bytes(&view), kiln_type_size(type), TEST_GUARD_END);

  kiln_value *value;
  if (role == TEST_FIXED) {
    value = kiln_graph_add_node(t->graph, t->node, t->node->op, "source", NULL, 0, 1)->outputs[0];
  } else {
    value = kiln_graph_add_input(t->graph, "input", &fact);
  }
  value->fact = fact;
  if (role != TEST_VARIABLE) value->fact.data = view.data;
  add_input(t, value, view);
  return view;
}

void *test_add_random(test_node *t, test_role role, kiln_type type, test_shape shape, double low,
                      double high) {
  const kiln_view view = add_tensor(t, role, type, shape);
  const size_t count = kiln_view_count(&view);
  for (size_t i = 0; i < count; i++) {
    if (kiln_type_is_float(type)) {
      kiln_store_real(type, view.data, i, test_random_real(t->rng, low, high));
    } else {
      kiln_store_integer(type, view.data, i, test_random_int(t->rng, (int64_t)low, (int64_t)high));
    }
  }
  return view.data;
}

void test_add_values(test_node *t, test_role role, kiln_type type, test_shape shape,
                     const double *values, size_t count) {
  const kiln_view view = add_tensor(t, role, type, shape);
  assert_int_equal(count, kiln_view_count(&view));
  for (size_t i = 0; i < count; i++) kiln_store_real(type, view.data, i, values[i]);
}

void test_add_ints(test_node *t, const int64_t *values, size_t count) {
  const kiln_view view = add_tensor(t, TEST_CONSTANT, KILN_INT64, TEST_SHAPE((int64_t)count));
  if (count) memcpy(view.data, values, count * sizeof *values);
}

void test_add_scalar(test_node *t, kiln_type type, double value) {
  test_add_values(t, TEST_CONSTANT, type, TEST_SCALAR, &value, 1);
}

void test_leave_out(test_node *t) { add_input(t, NULL, (kiln_view){0}); }

static kiln_dim parse_product(const test_node *t, char *text) {
  kiln_symbols *symbols = t->graph->symbols;
  kiln_dim product = kiln_dim_of(1);
  for (const char *factor; (factor = strsep(&text, "*"));) {
    const kiln_dim dim = isalpha((unsigned char)*factor) ? kiln_dim_symbol(symbols, factor)
                                                         : kiln_dim_of(strtoll(factor, NULL, 10));
    product = kiln_dim_mul(symbols, product, dim);
  }
  return product;
}

/* Returns how many items there are. */
static int split_list(const test_node *t, const char *list, char *items[KILN_MAX_SYMBOLIC]) {
  char *rest = *list ? kiln_arena_printf(t->graph->arena, "%s", list) : NULL;
  int count = 0;
  while (rest) items[count++] = strsep(&rest, ",");
  return count;
}

static int parse_dims(const test_node *t, const char *list, kiln_dim *out) {
  char *items[KILN_MAX_SYMBOLIC];
  const int count = split_list(t, list, items);
  for (int i = 0; i < count; i++) out[i] = parse_product(t, items[i]);
  return count;
}

static void add_fact(test_node *t, const kiln_fact *fact) {
  kiln_value *value = kiln_graph_add_input(t->graph, "input", fact);
  value->fact = *fact;
  add_input(t, value, (kiln_view){0});
}

void test_add_symbolic(test_node *t, kiln_type type, const char *dims) {
  kiln_fact fact = {.type = type};
  fact.shape.rank = parse_dims(t, dims, fact.shape.dims);
  add_fact(t, &fact);
}

void test_add_symbolic_list(test_node *t, const char *dims) {
  kiln_dim *contents = KILN_NEW(t->graph->arena, kiln_dim, KILN_MAX_SYMBOLIC);
  const int64_t count = parse_dims(t, dims, contents);
  add_fact(t, &(kiln_fact){KILN_INT64, kiln_shape_of(&count, 1), .symbolic = contents});
}

static bool dim_matches(const test_node *t, kiln_dim dim, char *pattern) {
  if (strcmp(pattern, "?") == 0) return !kiln_dim_evaluable(dim);
  if (strcmp(pattern, "*") == 0) return !kiln_dim_known(dim) && kiln_dim_evaluable(dim);
  return kiln_dim_equal(dim, parse_product(t, pattern));
}

static void expect_dims(const test_node *t, const kiln_dim *dims, int count, const char *list) {
  char *patterns[KILN_MAX_SYMBOLIC];
  const char *name = t->node->op->name;
  if (split_list(t, list, patterns) != count)
    test_fail("%s: expected [%s], got a length of %d", name, list, count);
  for (int i = 0; i < count; i++)
    if (!dim_matches(t, dims[i], patterns[i]))
      test_fail("%s: expected [%s], got %s at %d", name, list, kiln_dim_label(dims[i]).text, i);
}

void test_expect_shape(test_node *t, int index, const char *dims) {
  test_expect_ok(kiln_node_infer(t->node));
  const kiln_shape *shape = &t->node->outputs[index]->fact.shape;
  expect_dims(t, shape->dims, shape->rank, dims);
}

void test_expect_contents(test_node *t, int index, const char *dims) {
  test_expect_ok(kiln_node_infer(t->node));
  kiln_dim contents[KILN_MAX_SYMBOLIC];
  const int count = kiln_fact_dims(&t->node->outputs[index]->fact, contents, KILN_MAX_SYMBOLIC);
  expect_dims(t, contents, count, dims);
}
