#include "operators/probe.h"

#include <stdlib.h>
#include <string.h>

#include "passes/evaluate.h"
#include "passes/passes.h"

enum { MOST_NUMBERS = 8 };

typedef struct trial {
  const kiln_op *op;
  kiln_type type;
  kiln_graph *graph;
  support *found;
  kiln_status *refusal; /* of the shape rule */
  bool is_named;        /* whether the sample has a T */
} trial;

/* ---- From a sample to a node ---- */

static kiln_type type_named(const trial *t, const char *name) {
  for (kiln_type type = 1; type < (int)KILN_TYPE_COUNT; type++)
    if (strcmp(name, kiln_type_name(type)) == 0) return type;
  return strcmp(name, "T") == 0 ? t->type : KILN_UNDEFINED;
}

static size_t read_numbers(const trial *t, char *list, int64_t out[MOST_NUMBERS]) {
  size_t count = 0;
  while (list && *list && count < MOST_NUMBERS) {
    const char *item = strsep(&list, ",");
    out[count++] = type_named(t, item) ? type_named(t, item) : strtoll(item, NULL, 10);
  }
  return count;
}

static void fill(const trial *t, kiln_fact *fact, const int64_t *values, size_t count) {
  const kiln_view view = kiln_view_of(fact);
  void *data = kiln_arena_alloc(t->graph->arena, kiln_view_bytes(&view), 1);
  for (size_t i = 0; i < kiln_view_count(&view); i++) {
    if (view.type == KILN_STRING) ((kiln_string *)data)[i] = (kiln_string){"a", 1};
    if (kiln_type_is_real(view.type))
      kiln_store_real(view.type, data, i, (double)values[i % count]);
  }
  fact->data = data;
}

static kiln_fact read_tensor(const trial *t, char *word) {
  int64_t numbers[MOST_NUMBERS];
  const kiln_type type = type_named(t, strsep(&word, "["));
  const int rank = (int)read_numbers(t, strsep(&word, "]"), numbers);
  kiln_fact fact = {type, kiln_shape_of(numbers, rank)};
  const size_t count = word && *word ? read_numbers(t, word + 1, numbers) : 0;
  if (count) fill(t, &fact, numbers, count);
  return fact;
}

static kiln_value *add_input(const trial *t, char *word) {
  if (*word == '-') return NULL;
  const kiln_fact fact = read_tensor(t, word);
  return (fact.data ? kiln_graph_add_value : kiln_graph_add_input)(t->graph, "x", &fact);
}

static kiln_status *set_attr(const trial *t, kiln_node *node, char *word) {
  const char *name = strsep(&word, "=");
  const kiln_attr_spec *spec = t->op->attrs;
  while (spec && spec->name && strcmp(spec->name, name) != 0) spec++;
  if (!spec || !spec->name || !word) return kiln_invalid("there is no attribute '%s'", name);

  if (spec->kind == KILN_ATTR_STRING) {
    kiln_attr_set_string(node, name, word);
  } else if (spec->kind == KILN_ATTR_TENSOR) {
    kiln_fact *tensor = KILN_NEW(t->graph->arena, kiln_fact, 1);
    *tensor = read_tensor(t, word);
    kiln_attr_set(node, &(kiln_attr){name, KILN_ATTR_TENSOR, .tensor = tensor});
  } else {
    int64_t numbers[MOST_NUMBERS] = {0};
    const size_t count = read_numbers(t, word, numbers);
    if (spec->kind == KILN_ATTR_INTS)
      kiln_attr_set_ints(node, name, numbers, count);
    else
      kiln_attr_set_int(node, name, numbers[0]);
  }
  return NULL;
}

static kiln_status *add_sample(trial *t) {
  char *rest = sample_of(t->op, t->graph->arena);
  t->is_named = strstr(rest, "T[");
  const char *mark = strchr(rest, '>');
  const int outputs = mark ? (int)strtol(mark + 1, NULL, 10) : 1;
  kiln_node *node = kiln_graph_add_node(t->graph, NULL, t->op, "sample", NULL, 0, outputs);
  for (char *word; (word = strsep(&rest, " ")) && *word && word != mark;) {
    if (word[strcspn(word, "[=")] == '=')
      KILN_TRY(set_attr(t, node, word));
    else
      kiln_node_set_input(node, node->input_count, add_input(t, word));
  }
  return NULL;
}

/* ---- Planning ---- */

/* Where a size depends on contents, a run plans the node once it has them. */
static kiln_status *settle_sizes(const trial *t, kiln_node *node) {
  KILN_TRY(kiln_node_infer(node));
  bool known = true;
  for (int i = 0; i < node->output_count; i++)
    known &= kiln_shape_known(&node->outputs[i]->fact.shape);
  if (known) return NULL;
  for (int i = 0; i < node->input_count; i++) {
    kiln_value *x = node->inputs[i];
    if (x && !x->fact.data) fill(t, &x->fact, (const int64_t[]){1}, 1);
  }
  return kiln_node_infer(node);
}

static kiln_status *plan(const trial *t, kiln_node *node, kiln_step *step) {
  kiln_arena *arena = t->graph->arena;
  KILN_TRY(settle_sizes(t, node));
  kiln_view *in = KILN_NEW(arena, kiln_view, (size_t)node->input_count);
  kiln_view *out = KILN_NEW(arena, kiln_view, (size_t)node->output_count);
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i]) in[i] = kiln_view_of(&node->inputs[i]->fact);
  for (int i = 0; i < node->output_count; i++) out[i] = kiln_view_of(&node->outputs[i]->fact);
  const kiln_call call = {node, in, out, &kiln_system_allocator};
  return kiln_plan_portably(&call, step);
}

static kiln_status *try_type(void *argument) {
  trial *t = argument;
  KILN_TRY(add_sample(t));
  kiln_node *node = t->graph->first;
  t->refusal = kiln_node_infer(node);
  if (t->refusal || (!t->is_named && node->outputs[0]->fact.type != t->type)) return NULL;
  t->found->accepted |= TYPE_BIT(t->type);

  for (int i = 0; i < node->output_count; i++)
    kiln_graph_add_output(t->graph, "y", node->outputs[i], NULL);
  KILN_TRY(kiln_optimize(t->graph));
  KILN_TRY(kiln_lay_out_for_cpu(t->graph));
  bool tuned = !kiln_value_is_constant(t->graph->outputs[0].value); /* folding shows nothing */
  for (node = t->graph->first; node && tuned; node = node->next) {
    kiln_step step = {0};
    if (node->op->plan) KILN_TRY(plan(t, node, &step));
    tuned = step.kernel || node->op->flags & KILN_OP_RESHAPE;
  }
  if (tuned) t->found->tuned |= TYPE_BIT(t->type);
  return NULL;
}

kiln_status *probe_operator(const kiln_op *op, support *out) {
  *out = (support){0};
  /* float32 comes last, as its refusal says the most about a wrong sample. */
  for (kiln_type type = (int)KILN_TYPE_COUNT - 1; type >= KILN_FLOAT32; type--) {
    trial t = {op, type, .found = out};
    KILN_TRY(kiln_graph_create(&kiln_system_allocator, &t.graph));
    kiln_status *status = kiln_arena_guard(t.graph->arena, try_type, &t);
    kiln_graph_destroy(t.graph);
    if (type == KILN_FLOAT32 && !out->accepted && t.refusal)
      return kiln_status_wrap(t.refusal, "%s needs a line in samples.c", op->name);
    kiln_status_free(t.refusal);
    KILN_TRY_IN(status, "the sample of %s in %s", op->name, kiln_type_name(type));
  }
  return NULL;
}
