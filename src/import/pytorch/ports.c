#include "import/pytorch/ports.h"

#include <stdlib.h>

#include "import/lower/ports.h"
#include "import/pytorch/tensor.h"

int64_t kiln_pt_position(const char *name) {
  const char *last = strrchr(name, '_');
  if (!last || last == name || last[-1] != '_') return -1;
  const size_t digits = strspn(last + 1, "0123456789");
  return digits && digits < 10 && !last[1 + digits] ? strtol(last + 1, NULL, 10) : -1;
}

/* For each of `own`, which of `given` means it, or NULL. */
static const char *const **match(pt_program *p, const pt_ports *own, const char *const *given,
                                 size_t given_count, bool by_order) {
  const char *const **matches = KILN_NEW(p->arena, const char *const *, own->count + 1);
  size_t matched = 0;
  for (size_t g = 0; g < given_count; g++) {
    size_t i = 0;
    while (i < own->count && !(own->names[i] && kiln_is(own->names[i], given[g]))) i++;
    if (i == own->count) i = (size_t)kiln_pt_position(given[g]);
    if (i >= own->count) continue;
    matches[i] = &given[g];
    matched++;
  }
  /* Order means nothing beside names that are matched out of order. */
  for (size_t i = 0; i < own->count; i++)
    if (matches[i] && matches[i] != &given[i]) by_order = false;
  for (size_t i = 0; by_order && matched < given_count && i < KILN_MIN(own->count, given_count);
       i++)
    if (kiln_pt_position(given[i]) < 0) matches[i] = &given[i];
  return matches;
}

const kiln_tensor_info **kiln_pt_match_hints(pt_program *p, const pt_ports *inputs, bool by_order) {
  const kiln_model_options *options = p->op.import->options;
  const char **given = KILN_NEW(p->arena, const char *, options->input_count + 1);
  for (size_t i = 0; i < options->input_count; i++) given[i] = options->inputs[i].name;
  const char *const **matches = match(p, inputs, given, options->input_count, by_order);
  const kiln_tensor_info **hints = KILN_NEW(p->arena, const kiln_tensor_info *, inputs->count + 1);
  for (size_t i = 0; i < inputs->count; i++)
    hints[i] = matches[i] ? &options->inputs[matches[i] - given] : NULL;
  return hints;
}

static void add_aliases(pt_program *p, kiln_port *port, const char *own, const char *numbered) {
  if (own && !kiln_is(own, port->name)) kiln_port_add_alias(p->op.graph, port, own);
  if (!kiln_is(numbered, port->name) && !(own && kiln_is(own, numbered)))
    kiln_port_add_alias(p->op.graph, port, numbered);
}

pt_value *kiln_pt_add_input(pt_program *p, const char *name, size_t position,
                            const kiln_fact *declared, const kiln_tensor_info *hint) {
  kiln_graph *graph = p->op.graph;
  kiln_value *value;
  kiln_status *status =
      kiln_import_input(graph, hint && *hint->name ? hint->name : name, declared, hint, &value);
  if (status) return kiln_pt_fail(p, kiln_status_wrap(status, "input '%s'", name));
  add_aliases(p, &graph->inputs[graph->input_count - 1], name,
              kiln_arena_printf(p->arena, "input__%zu", position));
  return kiln_pt_tensor(p, value, true);
}

/* ---- Outputs ---- */

typedef struct outputs {
  pt_ports ports;
  kiln_value **values;
} outputs;

static void flatten(pt_program *p, outputs *out, const pt_value *value, const char *name,
                    int depth) {
  if (value->kind == PT_NONE || !kiln_pt_spend(p, 1 + (name ? kiln_name_cost(name) : 0))) return;
  if (value->kind == PT_TENSOR || pt_is_number(value)) {
    size_t count = out->ports.count;
    KILN_APPEND(p->arena, out->values, count, kiln_pt_read(p, value));
    KILN_APPEND(p->arena, out->ports.names, out->ports.count, name);
    return;
  }
  if (depth == KILN_MAX_NESTING || !(pt_is_sequence(value) || value->kind == PT_DICT)) {
    kiln_pt_fail(p,
                 kiln_unsupported("the model returns %s; expected tensors and numbers, in tuples, "
                                  "lists or dicts that are at most %d deep",
                                  kiln_pt_kind_name(value), KILN_MAX_NESTING));
    return;
  }
  for (size_t i = 0; i < value->count; i++) {
    const char *key =
        value->keys && value->keys[i]->kind == PT_STRING ? value->keys[i]->text : NULL;
    if (name)
      key = key ? kiln_arena_printf(p->arena, "%s.%s", name, key)
                : kiln_arena_printf(p->arena, "%s.%zu", name, i);
    flatten(p, out, value->items[i], key, depth + 1);
  }
}

void kiln_pt_add_outputs(pt_program *p, const pt_value *result) {
  const kiln_model_options *options = p->op.import->options;
  kiln_graph *graph = p->op.graph;
  outputs out = {0};
  flatten(p, &out, result, NULL, 0);
  if (pt_failed(p)) return;
  /* A key that is used twice, or that looks like another position, names nothing. */
  kiln_map seen = {.arena = p->arena};
  for (size_t i = 0; i < out.ports.count; i++) {
    const char **name = &out.ports.names[i];
    if (!*name) continue;
    if (!**name || kiln_name_get(&seen, *name) || kiln_pt_position(*name) >= 0)
      *name = NULL;
    else
      kiln_name_put(&seen, *name, name);
  }
  const char *const **given =
      match(p, &out.ports, options->outputs, options->output_count, !p->exported);
  for (size_t i = 0; i < out.ports.count; i++) {
    const char *own = out.ports.names[i], *numbered = kiln_arena_printf(p->arena, "output__%zu", i);
    p->op.node.name = given[i] ? *given[i] : own ? own : numbered;
    kiln_value *value = kiln_checks_guard(&p->op, &p->checks, out.values[i]);
    if (pt_failed(p)) return;
    kiln_graph_add_output(graph, p->op.node.name, value, NULL);
    add_aliases(p, &graph->outputs[i], own, numbered);
  }
}
