/* Symbolic sizes: the simplifications that exporters need, and agreement with plain arithmetic. */
#include <math.h>

#include "graph/graph.h"
#include "support/expect.h"
#include "support/random.h"

static kiln_symbols *symbols;
static kiln_dim batch, n, m;

#define OF(value) kiln_dim_of(value)
#define ADD(a, b) kiln_dim_add(symbols, a, b)
#define SUB(a, b) kiln_dim_sub(symbols, a, b)
#define MUL(a, b) kiln_dim_mul(symbols, a, b)
#define DIV(a, b) kiln_dim_div(symbols, a, b)
#define LEAST(a, b) kiln_dim_min(symbols, a, b)
#define MOST(a, b) kiln_dim_max(symbols, a, b)
#define BROADCAST(a, b) kiln_dim_broadcast(symbols, a, b)
#define assert_spelled(dim, spelling) assert_string_equal(kiln_dim_label(dim).text, spelling)

static void test_equal_polynomials_are_one_pointer(void **state) {
  (void)state;
  assert_true(kiln_dim_equal(MUL(ADD(n, m), SUB(n, m)), SUB(MUL(n, n), MUL(m, m))));
  assert_true(kiln_dim_equal(kiln_dim_symbol(symbols, "n"), n));
  assert_true(kiln_dim_equal(LEAST(n, m), LEAST(m, n)));
  assert_true(kiln_dim_is(SUB(ADD(n, OF(3)), n), 3));
  assert_false(kiln_dim_equal(kiln_dim_unknown(symbols), kiln_dim_unknown(symbols)));
  assert_int_equal(kiln_dim_symbol_index(SUB(ADD(n, m), m)), 1);
  assert_int_equal(kiln_dim_symbol_index(MUL(n, OF(2))), -1);
}

static kiln_dim convolve(kiln_dim size, int64_t kernel, int64_t pad) {
  return ADD(DIV(ADD(size, OF(2 * pad - kernel)), OF(2)), OF(1));
}

static void test_division(void **state) {
  (void)state;
  assert_spelled(DIV(MUL(OF(12), MUL(batch, n)), MUL(batch, n)), "12");
  assert_spelled(DIV(ADD(MUL(OF(2), n), OF(2)), OF(2)), "n+1");
  assert_spelled(DIV(MUL(batch, ADD(n, OF(1))), ADD(n, OF(1))), "batch");
  assert_spelled(DIV(MUL(batch, n), MUL(OF(2), batch)), "n/2");
  assert_spelled(DIV(MUL(OF(4), n), OF(8)), "n/2");
  assert_spelled(convolve(convolve(convolve(n, 7, 3), 3, 1), 1, 0), "(n+7)/8");
  assert_true(kiln_dim_equal(convolve(n, 3, 1), kiln_dim_div_up(symbols, n, OF(2))));
}

static void test_comparison(void **state) {
  (void)state;
  assert_spelled(LEAST(n, OF(INT64_MAX)), "n");
  assert_spelled(MOST(n, OF(0)), "n");
  assert_spelled(LEAST(n, ADD(n, OF(1))), "n");
  assert_spelled(LEAST(n, DIV(n, OF(2))), "n/2");
  assert_spelled(LEAST(n, LEAST(n, OF(512))), "min(n,512)");
  assert_spelled(BROADCAST(n, OF(1)), "n");
  assert_spelled(BROADCAST(n, OF(512)), "512");
  assert_spelled(BROADCAST(LEAST(OF(512), n), n), "n");
  assert_spelled(BROADCAST(n, BROADCAST(m, n)), "broadcast(n,m)");
}

static void test_faults_are_reported_once(void **state) {
  (void)state;
  const kiln_dim a[] = {OF(INT64_MIN), n}, b[] = {OF(-1), OF(0)};
  for (size_t i = 0; i < KILN_COUNT(a); i++) {
    assert_true(kiln_dim_is(DIV(a[i], b[i]), 0));
    assert_true(kiln_symbols_take_fault(symbols));
    assert_false(kiln_symbols_take_fault(symbols));
  }
  int64_t value;
  assert_false(kiln_dim_evaluate(MUL(n, n), (const int64_t[]){0, INT64_MAX, 0}, &value));
}

static void test_huge_expressions_become_unknowns_that_keep_their_sign(void **state) {
  (void)state;
  kiln_dim square = ADD(n, m), nest = n;
  for (int i = 0; i < 1000; i++) {
    square = MUL(square, square);
    nest = LEAST(ADD(nest, OF(1)), MUL(m, OF(i + 2)));
  }
  assert_false(kiln_dim_evaluable(square));
  assert_false(kiln_dim_evaluable(nest));
  assert_true(kiln_dim_lower_bound(nest) >= 0);
  const kiln_dim negative = MUL(MUL(n, OF(-(INT64_C(1) << 40))), OF(INT64_C(1) << 40));
  assert_false(kiln_dim_evaluable(negative));
  assert_int_equal(kiln_dim_lower_bound(negative), INT64_MIN);
}

/* An expression, with the value that plain arithmetic gives it; NaN where that is undefined. */
typedef struct sample {
  kiln_dim dim;
  double value;
} sample;

static sample combine(int64_t operation, sample a, sample b) {
  const double x = a.value, y = b.value;
  switch (operation) {
    case 0:
      return (sample){ADD(a.dim, b.dim), x + y};
    case 1:
      return (sample){SUB(a.dim, b.dim), x - y};
    case 2:
      return (sample){MUL(a.dim, b.dim), x * y};
    case 3:
      return (sample){DIV(a.dim, b.dim), floor(x / y)};
    case 4:
      return (sample){kiln_dim_div_up(symbols, a.dim, b.dim), ceil(x / y)};
    case 5:
      return (sample){LEAST(a.dim, b.dim), fmin(x, y)};
    case 6:
      return (sample){MOST(a.dim, b.dim), fmax(x, y)};
    default:
      return (sample){BROADCAST(a.dim, b.dim), x == 1 ? y : x == y || y == 1 ? x : NAN};
  }
}

static void test_random_expressions_equal_plain_arithmetic(void **state) {
  (void)state;
  test_rng rng = {1};
  size_t compared = 0;
  for (int round = 0; round < 4000; round++) {
    int64_t bindings[3];
    for (int i = 0; i < 3; i++) bindings[i] = TEST_PICK(&rng, 0, 1, 1, 2, 3, 7, 12, 33);
    sample pool[24] = {
        {batch, (double)bindings[0]}, {n, (double)bindings[1]}, {m, (double)bindings[2]}};
    int64_t count = 3;
    for (; count < 6; count++) {
      const int64_t number = test_random_int(&rng, -3, 8);
      pool[count] = (sample){OF(number), (double)number};
    }
    while (count < (int64_t)KILN_COUNT(pool)) {
      const sample a = pool[test_random_int(&rng, 0, count - 1)];
      const sample b = pool[test_random_int(&rng, 0, test_random_bool(&rng) ? 5 : count - 1)];
      const sample made = combine(test_random_int(&rng, 0, 7), a, b);
      if (!(fabs(made.value) < 1e6)) continue;
      pool[count++] = made;
      const int64_t want = (int64_t)made.value;
      int64_t got = want;
      const bool evaluable = kiln_dim_evaluable(made.dim);
      if ((evaluable && !kiln_dim_evaluate(made.dim, bindings, &got)) || got != want ||
          want < kiln_dim_lower_bound(made.dim) || want > kiln_dim_upper_bound(made.dim))
        test_fail("round %d: %s from %s and %s should be %g", round, kiln_dim_label(made.dim).text,
                  kiln_dim_label(a.dim).text, kiln_dim_label(b.dim).text, made.value);
      compared += evaluable && !kiln_dim_known(made.dim);
    }
  }
  assert_true(compared > 40000);
}

static kiln_status *make_symbols(void *graph) {
  symbols = ((kiln_graph *)graph)->symbols;
  batch = kiln_dim_symbol(symbols, "batch");
  n = kiln_dim_symbol(symbols, "n");
  m = kiln_dim_symbol(symbols, "m");
  return NULL;
}

static int set_up(void **state) {
  kiln_graph *graph;
  test_expect_ok(kiln_graph_create(&kiln_system_allocator, &graph));
  test_expect_ok(kiln_arena_guard(graph->arena, make_symbols, graph));
  *state = graph;
  return 0;
}

static int tear_down(void **state) {
  kiln_graph_destroy(*state);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_equal_polynomials_are_one_pointer),
      cmocka_unit_test(test_division),
      cmocka_unit_test(test_comparison),
      cmocka_unit_test(test_faults_are_reported_once),
      cmocka_unit_test(test_huge_expressions_become_unknowns_that_keep_their_sign),
      cmocka_unit_test(test_random_expressions_equal_plain_arithmetic),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
