/* Running a test's node: its reference, and its tuned step in every layout that the step allows. */
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "base/characters.h"
#include "base/cpu.h"
#include "ops/step.h"
#include "support/guarded.h"
#include "support/node.h"

typedef struct layout {
  const char *name;
  test_edge edge;
  bool pitched;
  bool in_place;
  int overwritten; /* the input that output 0 replaces, if `in_place` */
  bool in_columns;
} layout;

/* One step under test. */
typedef struct trial {
  test_node *t;
  test_tolerance tolerance;
  const char *error; /* expected instead of results */
  kiln_planning planning;
  kiln_step step;
  layout layout;
} trial;

static void print_node(const test_node *t) {
  print_error("%s(", t->node->op->name);
  for (int i = 0; i < t->node->input_count; i++) {
    const kiln_view *in = &t->in[i];
    print_error("%s%s%s", i ? ", " : "", t->node->inputs[i] ? kiln_type_name(in->type) : "none",
                t->node->inputs[i] ? kiln_dims_label(in->shape, in->rank).text : "");
  }
  print_error(")");
  for (size_t i = 0; i < t->node->attr_count; i++) {
    const kiln_attr *attr = &t->node->attrs[i];
    print_error(" %s=", attr->name);
    if (attr->kind == KILN_ATTR_INT) print_error("%lld", (long long)attr->integer);
    if (attr->kind == KILN_ATTR_FLOAT) print_error("%g", attr->real);
    if (attr->kind == KILN_ATTR_STRING) print_error("%s", attr->string);
    if (attr->kind == KILN_ATTR_INTS)
      print_error("%s", kiln_dims_label(attr->ints, (int)attr->count).text);
  }
  print_error("\n");
}

static void print_trial(const trial *run) {
  print_node(run->t);
  if (!run->planning.kernels) return;
  print_error("kernel %s on %s, %d threads, %s\n", run->step.kernel ? run->step.kernel : "none",
              run->planning.kernels->name, run->planning.threads,
              run->layout.name ? run->layout.name : "planning");
}

#define FAIL(run, ...) (print_trial(run), test_fail(__VA_ARGS__))

static void expect_outcome(const trial *run, kiln_status *status) {
  if (!status != !run->error) print_trial(run);
  if (run->error) {
    test_expect_message(status, run->error);
  } else {
    test_expect_ok(status);
  }
}

/* ---- Tensors ---- */

static size_t row_bytes(const kiln_view *view) {
  return kiln_view_columns(view) * kiln_type_size(view->type);
}

static char *row_of(const kiln_view *view, size_t row) {
  return (char *)view->data + row * view->pitch * kiln_type_size(view->type);
}

static size_t filled_rows(const kiln_view *view) {
  return kiln_view_count(view) ? kiln_view_rows(view) : 0;
}

static kiln_view allocate_like(kiln_arena *arena, kiln_view view, size_t gap, test_edge edge) {
  const size_t size = kiln_type_size(view.type), rows = filled_rows(&view);
  view.pitch = kiln_view_columns(&view) + gap;
  view.data = test_guarded(arena, rows ? (rows * view.pitch - gap) * size : 0, size, edge);
  return view;
}

static kiln_view columns_of(const kiln_view *whole, kiln_view part, size_t column) {
  part.data = (char *)whole->data + column * kiln_type_size(whole->type);
  part.pitch = whole->pitch;
  return part;
}

static void copy_rows(const kiln_view *to, const kiln_view *from) {
  for (size_t row = 0, rows = filled_rows(from); row < rows; row++)
    memcpy(row_of(to, row), row_of(from, row), row_bytes(from));
}

static double largest_magnitude(const kiln_view *view) {
  double largest = 0;
  for (size_t i = 0, count = kiln_view_count(view); i < count; i++) {
    const double value = kiln_load_real(view->type, view->data, i);
    if (isfinite(value)) largest = fmax(largest, fabs(value));
  }
  return largest;
}

static bool is_close(double got, double want, double allowed) {
  if (isnan(want)) return isnan(got);
  return got == want || (isfinite(want) && fabs(got - want) <= allowed);
}

static void compare(const trial *run, const char *kind, int index, const kiln_view *got,
                    const kiln_view *want, test_tolerance tolerance) {
  const kiln_type type = want->type;
  const size_t columns = kiln_view_columns(want);
  if (tolerance.of_largest) tolerance.absolute += tolerance.of_largest * largest_magnitude(want);

  for (size_t row = 0, rows = filled_rows(want); row < rows; row++) {
    const char *got_row = row_of(got, row), *want_row = row_of(want, row);
    if (memcmp(got_row, want_row, row_bytes(want)) == 0) continue;
    for (size_t i = 0; type == KILN_STRING && i < columns; i++) {
      const kiln_string a = ((const kiln_string *)got_row)[i];
      const kiln_string b = ((const kiln_string *)want_row)[i];
      if (a.size != b.size || (a.size && memcmp(a.data, b.data, a.size) != 0))
        FAIL(run, "%s %d, row %zu, column %zu: the strings differ", kind, index, row, i);
    }
    for (size_t i = 0; type != KILN_STRING && i < columns; i++) {
      const double a = kiln_load_real(type, got_row, i), b = kiln_load_real(type, want_row, i);
      const double allowed = tolerance.absolute + tolerance.relative * fabs(b);
      if (kiln_type_is_float(type)
              ? is_close(a, b, allowed)
              : kiln_load_integer(type, got_row, i) == kiln_load_integer(type, want_row, i))
        continue;
      FAIL(run, "%s %d %s, row %zu, column %zu: got %.9g, expected %.9g within %.3g", kind, index,
           kiln_dims_label(want->shape, want->rank).text, row, i, a, b, allowed);
    }
  }
}

static void expect_clean_gaps(const trial *run, const kiln_view *view) {
  const size_t gap = (view->pitch - kiln_view_columns(view)) * kiln_type_size(view->type);
  for (size_t row = 1, rows = filled_rows(view); gap && row < rows; row++)
    if (!test_is_poisoned(row_of(view, row) - gap, gap))
      FAIL(run, "the gap before row %zu was written", row);
}

/* ---- The rule and the reference ---- */

static bool outputs_known(const kiln_node *node) {
  for (int i = 0; i < node->output_count; i++)
    if (!kiln_shape_known(&node->outputs[i]->fact.shape)) return false;
  return true;
}

/* As the runtime does for shapes that depend on data. */
static kiln_status *infer_from_contents(const test_node *t) {
  const kiln_node *node = t->node;
  kiln_arena *arena = t->graph->arena;
  kiln_fact *facts = KILN_NEW(arena, kiln_fact, (size_t)node->input_count);
  const kiln_fact **in = KILN_NEW(arena, const kiln_fact *, (size_t)node->input_count);
  kiln_fact *out = KILN_NEW(arena, kiln_fact, (size_t)node->output_count);
  for (int i = 0; i < node->input_count; i++) {
    facts[i] = kiln_fact_of(&t->in[i]);
    if (node->inputs[i]) in[i] = &facts[i];
  }
  KILN_TRY(kiln_op_infer(&(kiln_infer){node, arena, t->graph->symbols, NULL, in, out}));
  for (int i = 0; i < node->output_count; i++) node->outputs[i]->fact = out[i];
  assert_true(outputs_known(node));
  return NULL;
}

static kiln_status *infer(const test_node *t) {
  KILN_TRY(kiln_node_infer(t->node));
  return outputs_known(t->node) ? NULL : infer_from_contents(t);
}

/* Returns whether any has elements. */
static bool allocate_outputs(test_node *t) {
  bool any = false;
  t->out = KILN_NEW(t->graph->arena, kiln_view, (size_t)t->node->output_count);
  for (int i = 0; i < t->node->output_count; i++) {
    const kiln_view view = kiln_view_of(&t->node->outputs[i]->fact);
    t->out[i] = allocate_like(t->graph->arena, view, 0, TEST_GUARD_END);
    any |= kiln_view_count(&view) > 0;
  }
  return any;
}

/* ---- The tuned step ---- */

static size_t gap_for(const trial *run, bool honoured, const kiln_view *view) {
  if (!run->layout.pitched || !honoured || view->rank < 2) return 0;
  return (size_t)TEST_PICK(run->t->rng, 1, 3, 16, 21);
}

static bool is_variable(const kiln_value *value) { return value && !value->fact.data; }

static void place_tensors(const trial *run, kiln_arena *arena, kiln_view *in, kiln_view *out) {
  const test_node *t = run->t;
  const kiln_step *step = &run->step;
  const layout *how = &run->layout;
  for (int i = 0; i < t->node->output_count; i++) {
    const size_t gap = gap_for(run, step->pitched_outputs, &t->out[i]);
    out[i] = allocate_like(arena, t->out[i], gap, how->edge);
  }
  for (int i = 0; i < t->node->input_count; i++) {
    if (!t->node->inputs[i]) continue;
    const bool variable = is_variable(t->node->inputs[i]);
    if (how->in_place && how->overwritten == i) {
      in[i] = columns_of(&out[0], t->in[i], 0);
    } else if (how->in_columns && step->input_columns && variable && test_random_bool(t->rng)) {
      in[i] = columns_of(&out[0], t->in[i], step->input_columns[i]);
    } else {
      const bool honoured = variable && (step->pitched_inputs & KILN_INPUT(i));
      in[i] = allocate_like(arena, t->in[i], gap_for(run, honoured, &t->in[i]), how->edge);
    }
    copy_rows(&in[i], &t->in[i]);
  }
  for (int i = 0; how->in_columns && step->output_columns && i < t->node->output_count; i++)
    if (test_random_bool(t->rng)) out[i] = columns_of(&in[0], t->out[i], step->output_columns[i]);
}

static kiln_status *run_tiles(const trial *run, kiln_arena *arena, const kiln_call *call) {
  const kiln_step *step = &run->step;
  kiln_tile tile = {
      .call = call,
      .kernels = run->planning.kernels,
      .params = step->params,
      .scratch = test_guarded(arena, step->scratch_bytes, KILN_CACHE_LINE, run->layout.edge),
      .workspace = test_guarded(arena, step->workspace_bytes, KILN_CACHE_LINE, run->layout.edge),
  };
  for (int p = 0; p < KILN_MAX_PHASES && step->phases[p].run; p++) {
    tile.count = step->phases[p].tiles;
    run->t->most_tiles = KILN_MAX(run->t->most_tiles, tile.count);
    int64_t *order = KILN_NEW(arena, int64_t, tile.count);
    for (tile.round = 0; tile.round < KILN_MAX(step->phases[p].rounds, 1); tile.round++) {
      test_random_order(run->t->rng, order, tile.count);
      for (size_t i = 0; i < tile.count; i++) {
        tile.index = (size_t)order[i];
        memset(tile.scratch, TEST_POISON, step->scratch_bytes);
        KILN_TRY(step->phases[p].run(&tile));
      }
    }
  }
  return NULL;
}

/* The strings that tests make last as long as the process. */
static kiln_characters *characters(void) {
  static kiln_characters store;
  if (!store.allocator) kiln_characters_init(&store, &kiln_system_allocator);
  return &store;
}

static void run_layout(trial *run, layout how) {
  const test_node *t = run->t;
  kiln_arena *arena;
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &arena));
  kiln_view *in = KILN_NEW(arena, kiln_view, (size_t)t->node->input_count);
  kiln_view *out = KILN_NEW(arena, kiln_view, (size_t)t->node->output_count);
  run->layout = how;
  place_tensors(run, arena, in, out);
  expect_outcome(
      run,
      run_tiles(run, arena, &(kiln_call){t->node, in, out, &kiln_system_allocator, characters()}));

  for (int i = 0; !run->error && i < t->node->output_count; i++) {
    compare(run, "output", i, &out[i], &t->out[i], run->tolerance);
    if (!how.in_columns) expect_clean_gaps(run, &out[i]);
  }
  for (int i = 0; i < t->node->input_count; i++) {
    if (!t->node->inputs[i] || (how.in_place && how.overwritten == i)) continue;
    compare(run, "input", i, &in[i], &t->in[i], TEST_EXACT);
    if (!how.in_columns) expect_clean_gaps(run, &in[i]);
  }
  kiln_arena_destroy(arena);
}

static bool may_overwrite(const trial *run, int index) {
  const kiln_value *in = run->t->node->inputs[index], *out = run->t->node->outputs[0];
  return (run->step.in_place_inputs & KILN_INPUT(index)) && is_variable(in) &&
         kiln_shape_equal(&in->fact.shape, &out->fact.shape) &&
         kiln_type_size(in->fact.type) == kiln_type_size(out->fact.type);
}

static void run_layouts(trial *run) {
  const kiln_step *step = &run->step;
  const test_edge edge = run->planning.threads == 1 ? TEST_GUARD_END : TEST_GUARD_START;
  const test_edge other = edge == TEST_GUARD_END ? TEST_GUARD_START : TEST_GUARD_END;
  run_layout(run, (layout){"dense", edge});
  if (step->pitched_inputs || step->pitched_outputs)
    run_layout(run, (layout){"pitched", other, .pitched = true});
  if (step->input_columns || step->output_columns)
    run_layout(run, (layout){"in columns", edge, .pitched = true, .in_columns = true});
  for (int i = 0; i < run->t->node->input_count; i++) {
    if (!may_overwrite(run, i)) continue;
    const bool can_pitch = step->pitched_outputs && (step->pitched_inputs & KILN_INPUT(i));
    run_layout(run, (layout){"in place", edge, can_pitch && edge == TEST_GUARD_START, true, i});
  }
}

static kiln_status *pack(const kiln_planning *planning, const kiln_pack_request *request,
                         const void **out) {
  assert_true(kiln_value_is_constant(kiln_node_input(planning->call.node, request->input)));
  void *packed = test_guarded(planning->arena, request->bytes, KILN_CACHE_LINE, TEST_GUARD_END);
  for (size_t part = 0; part < request->parts; part++)
    request->fill(request->argument, part, packed);
  if (request->release) kiln_arena_defer(planning->arena, request->release, packed);
  *out = packed;
  return NULL;
}

static kiln_view *planned_views(kiln_arena *arena, kiln_value *const *values, int count) {
  kiln_view *views = KILN_NEW(arena, kiln_view, (size_t)count);
  for (int i = 0; i < count; i++)
    if (values[i]) views[i] = kiln_view_of(&values[i]->fact);
  return views;
}

static void check_step(trial run, const char *kernel, const kiln_kernels *kernels, int threads) {
  const kiln_node *node = run.t->node;
  kiln_arena *arena;
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &arena));
  const kiln_call call = {node, planned_views(arena, node->inputs, node->input_count),
                          planned_views(arena, node->outputs, node->output_count),
                          &kiln_system_allocator};
  run.planning = (kiln_planning){call, kernels, threads, arena, pack};

  kiln_status *status = node->op->plan ? node->op->plan(&run.planning, &run.step) : NULL;
  if (status) {
    expect_outcome(&run, status);
  } else if (fnmatch(kernel, run.step.kernel ? run.step.kernel : TEST_REFERENCE, 0) != 0) {
    FAIL(&run, "expected the kernel %s (%s)", kernel,
         run.step.reason ? run.step.reason : "the step gives no reason");
  } else if (run.step.kernel) {
    run_layouts(&run);
  }
  kiln_arena_destroy(arena);
}

static void check(trial run, const char *kernel) {
  test_node *t = run.t;
  kiln_status *status = infer(t);
  if (status || !allocate_outputs(t)) {
    expect_outcome(&run, status);
    return;
  }
  const kiln_call call = {t->node, t->in, t->out, &kiln_system_allocator, characters()};
  expect_outcome(&run, t->node->op->reference(&call));

  for (const kiln_kernels *const *set = kiln_kernel_sets; *set; set++) {
    if ((*set)->needs & ~kiln_cpu_info()->features) continue;
    check_step(run, kernel, *set, 1);
    check_step(run, kernel, *set, 3);
  }
}

void test_check(test_node *t, const char *kernel, test_tolerance tolerance) {
  check((trial){.t = t, .tolerance = tolerance}, kernel);
}

void test_expect_error(test_node *t, const char *text) {
  check((trial){.t = t, .error = text}, "*");
}

void test_expect_output(const test_node *t, int index, test_shape shape, test_tolerance tolerance,
                        const double *values, size_t count) {
  const trial run = {.t = (test_node *)t};
  kiln_view want = t->out[index];
  assert_string_equal(kiln_dims_label(want.shape, want.rank).text,
                      kiln_dims_label(shape.dims, shape.rank).text);
  assert_int_equal(count, kiln_view_count(&want));
  want.data = kiln_arena_alloc(t->graph->arena, count, kiln_type_size(want.type));
  for (size_t i = 0; i < count; i++) kiln_store_real(want.type, want.data, i, values[i]);
  compare(&run, "output", index, &t->out[index], &want, tolerance);
}
