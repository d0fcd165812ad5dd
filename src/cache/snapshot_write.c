/* Each function here has its twin in snapshot_read.c. */
#include <string.h>

#include "cache/snapshot.h"
#include "graph/polynomial.h"
#include "ops/registry.h"
#include "steps/list.h"

_Static_assert(sizeof(kiln_fact) == 176 && sizeof(kiln_value) == 232 && sizeof(kiln_node) == 104 &&
                   sizeof(kiln_port) == 216 && sizeof(kiln_graph) == 136,
               "if a new field must outlive the passes, write it here and read it back");

typedef struct writer {
  kiln_arena *arena;
  const kiln_graph *graphs;
  size_t limit;
  kiln_text *out, *symbols_out;
  kiln_blob *blobs;
  size_t blob_count;
  kiln_map constants, atoms; /* to their numbers */
  const char **symbol_names;
} writer;

static void put(writer *w, const void *data, size_t bytes) {
  w->out->failed |= w->out->size > w->limit;
  if (bytes) kiln_text_append(w->out, data, bytes);
}

static void put_number(writer *w, int64_t number) { put(w, &number, sizeof number); }
static void put_count(writer *w, size_t count) { put_number(w, (int64_t)count); }

static void put_bytes(writer *w, const void *data, size_t bytes) {
  put_count(w, bytes);
  put(w, data, bytes);
  put(w, &(int64_t){0}, -bytes % sizeof(int64_t));
}

static void put_name(writer *w, const char *name) {
  put_bytes(w, name, name ? strlen(name) + 1 : 0);
}

static void put_names(writer *w, const char *const *names, size_t count) {
  put_count(w, count);
  for (size_t i = 0; i < count; i++) put_name(w, names[i]);
}

/* Keys are numbered in the order that they are first seen. */
static size_t number_of(kiln_map *seen, const void *key, size_t key_bytes, bool *is_new) {
  const size_t *known = kiln_map_get(seen, key, key_bytes), next = seen->count;
  *is_new = !known;
  if (known) return *known;
  kiln_map_put(seen, kiln_arena_copy(seen->arena, key, key_bytes), key_bytes,
               kiln_arena_copy(seen->arena, &next, sizeof next));
  return next;
}

/* Returns whether the object itself must follow. */
static bool put_reference(writer *w, kiln_map *seen, const void *object) {
  bool is_new;
  put_count(w, number_of(seen, &object, sizeof object, &is_new));
  return is_new;
}

/* ---- Facts ---- */

static void put_dim(writer *w, kiln_dim dim);

static void put_atom(writer *w, const kiln_atom *atom) {
  if (!put_reference(w, &w->atoms, atom)) return;
  put_number(w, atom->kind);
  put_number(w, atom->index);
  put_number(w, atom->bounds.lower);
  put_number(w, atom->bounds.upper);
  put_dim(w, atom->a);
  put_dim(w, atom->b);
  if (atom->kind == KILN_ATOM_SYMBOL) w->symbol_names[atom->index] = atom->name;
}

static void put_dim(writer *w, kiln_dim dim) {
  put_number(w, dim.expr ? dim.expr->count : 0);
  if (!dim.expr) put_number(w, dim.value);
  for (int t = 0; dim.expr && t < dim.expr->count; t++) {
    const kiln_term *term = &dim.expr->terms[t];
    put_number(w, term->coefficient);
    put_number(w, term->degree);
    for (int i = 0; i < term->degree; i++) put_atom(w, term->factors[i]);
  }
}

static void put_dims(writer *w, const kiln_dim *dims, size_t count) {
  put_count(w, count);
  for (size_t i = 0; i < count; i++) put_dim(w, dims[i]);
}

static void put_shape(writer *w, const kiln_shape *shape) {
  put_number(w, shape->rank);
  for (int axis = 0; axis < shape->rank; axis++) put_dim(w, shape->dims[axis]);
}

/* Constants that share their bytes go on sharing them, and so their packed forms. */
static void put_contents(writer *w, const kiln_fact *fact) {
  const kiln_view view = kiln_view_of(fact);
  if (fact->type == KILN_STRING) {
    const kiln_string *strings = fact->data;
    for (size_t i = 0; i < kiln_view_count(&view); i++)
      put_bytes(w, strings[i].data, strings[i].size);
    return;
  }
  const kiln_blob blob = {fact->data, kiln_view_bytes(&view)};
  bool is_new;
  put_count(w, KILN_BLOB_CONSTANTS + number_of(&w->constants, &blob, sizeof blob, &is_new));
  if (is_new) KILN_APPEND(w->arena, w->blobs, w->blob_count, blob);
}

/* Only a constant owns its contents: those of other facts may be gone by now. */
static void put_fact(writer *w, const kiln_fact *fact, bool owns_contents) {
  put_number(w, fact->type);
  put_shape(w, &fact->shape);
  put_number(w, fact->is_sequence);
  put_number(w, fact->is_optional);
  put_number(w, fact->item != NULL);
  if (fact->item) put_shape(w, fact->item);
  const bool is_symbolic = fact->symbolic && kiln_shape_known(&fact->shape);
  put_number(w, is_symbolic);
  if (is_symbolic) {
    const kiln_view view = kiln_view_of(fact);
    put_dims(w, fact->symbolic, kiln_view_count(&view));
  }
  put_number(w, owns_contents && fact->data);
  if (owns_contents && fact->data) put_contents(w, fact);
}

/* ---- Graphs ---- */

static void put_graph(writer *w, const kiln_graph *graph);

static void put_attr(writer *w, const kiln_attr *attr) {
  put_name(w, attr->name);
  put_number(w, attr->kind);
  put_count(w, attr->count);
  switch (attr->kind) {
    case KILN_ATTR_INT:
      put_number(w, attr->integer);
      break;
    case KILN_ATTR_FLOAT:
      put_bytes(w, &attr->real, sizeof attr->real);
      break;
    case KILN_ATTR_STRING:
      put_name(w, attr->string);
      break;
    case KILN_ATTR_INTS:
      put_bytes(w, attr->ints, attr->count * sizeof *attr->ints);
      break;
    case KILN_ATTR_FLOATS:
      put_bytes(w, attr->floats, attr->count * sizeof *attr->floats);
      break;
    case KILN_ATTR_DIMS:
      put_dims(w, attr->dims, attr->count);
      break;
    case KILN_ATTR_TENSOR:
      put_fact(w, attr->tensor, true);
      break;
    case KILN_ATTR_GRAPH:
      put_graph(w, attr->graph);
      break;
  }
}

/* Its place in kiln_ops, or below zero that in kiln_step_ops. */
static void put_op(writer *w, const kiln_op *op) {
  int64_t place = 0;
  while (kiln_ops[place] && kiln_ops[place] != op) place++;
  if (!kiln_ops[place]) {
    for (place = -1; kiln_step_ops[~place] && kiln_step_ops[~place] != op;) place--;
    w->out->failed |= !kiln_step_ops[~place];
  }
  put_number(w, place);
}

static void put_definition(writer *w, const kiln_value *value) {
  put_name(w, value->name);
  put_fact(w, &value->fact, kiln_value_is_constant(value));
}

/* Inputs and the outputs of nodes are defined before their use, and constants at their first. */
static void put_use(writer *w, kiln_map *values, const kiln_value *value) {
  if (put_reference(w, values, value)) put_definition(w, value);
}

static void define(writer *w, kiln_map *values, const kiln_value *value) {
  number_of(values, &value, sizeof(void *), &(bool){false});
  put_definition(w, value);
}

static void put_node(writer *w, kiln_map *values, const kiln_node *node) {
  put_op(w, node->op);
  put_name(w, node->name);
  put_number(w, node->input_count);
  put_number(w, node->output_count);
  for (int i = 0; i < node->input_count; i++) put_use(w, values, node->inputs[i]);
  for (int i = 0; i < node->output_count; i++) define(w, values, node->outputs[i]);
  put_names(w, node->sources, node->source_count);
  put_count(w, node->attr_count);
  for (size_t i = 0; i < node->attr_count; i++) put_attr(w, &node->attrs[i]);
}

static void put_port(writer *w, kiln_map *values, const kiln_port *port, bool is_input) {
  put_name(w, port->name);
  put_fact(w, &port->declared, false);
  (is_input ? define : put_use)(w, values, port->value);
  put_names(w, port->aliases, port->alias_count);
  put_use(w, values, port->fallback);
}

static void put_graph(writer *w, const kiln_graph *graph) {
  kiln_map values = {w->arena};
  number_of(&values, &(void *){NULL}, sizeof(void *), &(bool){false});
  put_names(w, graph->signatures, graph->signature_count);
  put_name(w, graph->method);
  put_count(w, graph->input_count);
  for (size_t i = 0; i < graph->input_count; i++) put_port(w, &values, &graph->inputs[i], true);
  put_count(w, graph->node_count);
  for (const kiln_node *node = graph->first; node && !w->out->failed; node = node->next)
    put_node(w, &values, node);
  put_count(w, graph->output_count);
  for (size_t i = 0; i < graph->output_count; i++) put_port(w, &values, &graph->outputs[i], false);
}

static kiln_status *describe(void *argument) {
  writer *w = argument;
  kiln_text *graphs_out = w->out;
  while (w->blob_count < KILN_BLOB_CONSTANTS)
    KILN_APPEND(w->arena, w->blobs, w->blob_count, (kiln_blob){0});
  for (const kiln_graph *graph = w->graphs; graph; graph = graph->next) {
    const size_t symbols = kiln_symbols_count(graph->symbols);
    w->atoms = (kiln_map){w->arena};
    w->symbol_names = KILN_NEW(w->arena, const char *, symbols);
    put_graph(w, graph);
    put_number(w, graph->next != NULL);
    w->out = w->symbols_out;
    put_names(w, w->symbol_names, symbols);
    w->out = graphs_out;
  }
  if (!w->out->failed && !w->symbols_out->failed) return NULL;
  return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "the model's graph is too large to save");
}

kiln_status *kiln_snapshot_write(const kiln_context *context, const char *name,
                                 const kiln_graph *graphs, kiln_blob format, kiln_blob log,
                                 kiln_archive **out) {
  enum { LONGEST_DESCRIPTION = 256 << 20 }; /* strings that share their bytes are written apart */
  kiln_text description = {0}, symbols = {0};
  writer w = {NULL, graphs, LONGEST_DESCRIPTION, &description, &symbols};
  KILN_TRY(kiln_arena_create(&context->allocator, &w.arena));
  w.constants.arena = w.arena;
  kiln_status *status = kiln_arena_guard(w.arena, describe, &w);
  if (!status) {
    w.blobs[KILN_BLOB_FORMAT] = format;
    w.blobs[KILN_BLOB_LOG] = log;
    w.blobs[KILN_BLOB_SYMBOLS] = (kiln_blob){symbols.data, symbols.size};
    w.blobs[KILN_BLOB_GRAPHS] = (kiln_blob){description.data, description.size};
    status = kiln_archive_write(context, name, w.blobs, w.blob_count, out);
  }
  kiln_text_free(&description);
  kiln_text_free(&symbols);
  kiln_arena_destroy(w.arena);
  return status;
}
