/* Steps that run depth-first give the same bits as they do one after the other. */
#include "base/cpu.h"
#include "support/net.h"

enum { NARROW = 6, WIDE = 40, WIDTH = 61 };

typedef struct builder {
  kiln_graph *graph;
  test_rng rng;
  bool exposes; /* every image is an output, so none can lie within a chain */
} builder;

typedef struct window {
  int64_t kernel, stride, dilation, top, bottom;
} window;

static kiln_value *add(builder *b, const kiln_op *op, const window *w, int64_t groups,
                       kiln_value *const *inputs, int count) {
  const char *name = kiln_arena_printf(b->graph->arena, "step%zu", b->graph->node_count);
  kiln_node *node = kiln_graph_add_node(b->graph, NULL, op, name, inputs, count, 1);
  kiln_attr_set_int(node, "channels_last", 1);
  if (groups) kiln_attr_set_int(node, "group", groups);
  if (w) {
    kiln_attr_set_ints(node, "kernel_shape", TEST_INTS(w->kernel, w->kernel));
    kiln_attr_set_ints(node, "strides", TEST_INTS(w->stride, w->stride));
    kiln_attr_set_ints(node, "dilations", TEST_INTS(w->dilation, w->dilation));
    kiln_attr_set_ints(node, "pads", TEST_INTS(w->top, w->top, w->bottom, w->bottom));
  }
  test_expect_ok(kiln_node_infer(node));
  if (b->exposes) kiln_graph_add_output(b->graph, name, node->outputs[0], NULL);
  return node->outputs[0];
}

static kiln_value *convolve(builder *b, kiln_value *x, window w, int64_t groups, int64_t filters,
                            kiln_value *residual) {
  const int64_t channels = x->fact.shape.dims[3].value / groups;
  kiln_value *weights =
      test_weights(b->graph, &b->rng, TEST_SHAPE(filters, channels, w.kernel, w.kernel));
  return add(b, &kiln_op_conv, &w, groups, TEST_VALUES(x, weights, NULL, residual));
}

static const window point = {1, 1, 1};
/* The last ones skip lines, and have lines of nothing but padding. */
static const window windows[] = {{3, 1, 1, 1, 1}, {3, 2, 1, 0, 1}, {5, 1, 1, 2, 2},
                                 {3, 1, 2, 2, 2}, {2, 3, 1, 0, 0}, {3, 1, 1, 7, 9}};

/* The first block's result could take the place of its input, but for the chain. */
static kiln_graph *network(size_t variant, test_shape shape, bool exposes) {
  builder b = {test_graph(), {variant}, exposes};
  kiln_value *x = test_input(b.graph, "x", KILN_FLOAT32, shape);
  x = convolve(&b, x, point, 1, NARROW, NULL);
  kiln_value *y = convolve(&b, x, point, 1, WIDE, NULL);
  y = convolve(&b, y, windows[0], WIDE, WIDE, NULL);
  x = convolve(&b, y, point, 1, NARROW, x);

  y = convolve(&b, x, windows[variant % 2], 2, WIDE, NULL);
  kiln_value *scale = test_weights(b.graph, &b.rng, TEST_SHAPE(WIDE));
  y = add(&b, &kiln_op_affine, NULL, 0, TEST_VALUES(y, scale, scale));
  y = convolve(&b, y, windows[variant], WIDE, WIDE, NULL);
  y = add(&b, variant % 2 ? &kiln_op_max_pool : &kiln_op_average_pool, &windows[1], 0,
          TEST_VALUES(y));
  if (!exposes) kiln_graph_add_output(b.graph, "y", y, NULL);
  return b.graph;
}

static void chains_change_no_bit(void **state) {
  (void)state;
  for (size_t variant = 0; variant < KILN_COUNT(windows); variant++) {
    const int threads = 1 + (int)variant % 3;
    const int64_t batch = variant < 3 ? 1 : 3;
    const size_t bytes = (size_t)threads * kiln_cpu_info()->l2_bytes * (variant % 2 ? 3 : 1);
    const int64_t lines = (int64_t)(bytes / (sizeof(float) * WIDE * WIDTH));
    const test_shape shape = TEST_SHAPE(batch, lines / batch + 1, WIDTH, NARROW);
    kiln_context *context = test_context(threads);
    kiln_model *models[2];
    kiln_run *runs[2];
    const kiln_tensor *results[2];
    for (int exposes = 0; exposes < 2; exposes++) {
      models[exposes] = test_model(context, network(variant, shape, exposes));
      const kiln_tensor input =
          test_tensor(models[exposes]->graph->arena, &(test_rng){1}, "x", shape);
      kiln_request request = test_request(&input, 1);
      request.trace = true;
      test_expect_ok(kiln_model_run(models[exposes], &request, &runs[exposes]));
      size_t count;
      results[exposes] = kiln_run_outputs(runs[exposes], &count);
      results[exposes] += count - 1;
    }
    assert_int_equal(results[0]->bytes, results[1]->bytes);
    assert_memory_equal(results[0]->data, results[1]->data, results[0]->bytes);

    /* The wide images were never stored, yet each layer has a time of its own. */
    const kiln_layer *layer;
    for (size_t i = 1; (layer = kiln_run_layer(runs[0], i)); i++) {
      assert_true(layer->duration_ns > 0);
      if (i <= 5) assert_true(layer->bytes < kiln_run_layer(runs[1], i)->bytes);
    }
    for (int exposes = 0; exposes < 2; exposes++) {
      bool has_chain = false;
      const kiln_slice *slice;
      for (size_t i = 0; (slice = kiln_run_slice(runs[exposes], i)); i++)
        has_chain |= slice->first_layer < slice->last_layer;
      assert_int_equal(has_chain, !exposes);
    }
    for (int i = 0; i < 2; i++) {
      kiln_run_release(runs[i]);
      kiln_model_release(models[i]);
    }
    kiln_context_destroy(context);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(chains_change_no_bit)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
