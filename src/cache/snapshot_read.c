/* Each function here has its twin in snapshot_write.c. Names and lists stay in the archive. */
#include <string.h>

#include "cache/snapshot.h"
#include "graph/body.h"
#include "graph/polynomial.h"
#include "ops/registry.h"
#include "steps/list.h"

typedef struct reader {
  kiln_archive *archive;
  const int64_t *at, *symbols_at;
  kiln_graph *top;
  kiln_arena *arena;
  kiln_dim *symbols, *atoms;
  size_t atom_count;
} reader;

static int64_t get_number(reader *r) { return *r->at++; }
static size_t get_count(reader *r) { return (size_t)get_number(r); }

static kiln_string get_bytes(reader *r) {
  const size_t size = get_count(r);
  const char *data = (const char *)r->at;
  r->at += kiln_div_up(size, sizeof *r->at);
  return (kiln_string){data, size};
}

static const char *get_name(reader *r) {
  const kiln_string name = get_bytes(r);
  return name.size ? name.data : NULL;
}

static const char **get_names(reader *r, size_t *count) {
  const char **names = NULL;
  *count = 0;
  for (size_t left = get_count(r); left > 0; left--)
    KILN_APPEND(r->arena, names, *count, get_name(r));
  return names;
}

/* ---- Facts ---- */

static kiln_dim get_dim(reader *r);

static kiln_dim get_atom(reader *r) {
  const size_t number = get_count(r);
  if (number < r->atom_count) return r->atoms[number];
  KILN_APPEND(r->arena, r->atoms, r->atom_count, kiln_dim_of(0));
  const kiln_atom_kind kind = (kiln_atom_kind)get_number(r);
  const size_t index = get_count(r);
  const int64_t lower = get_number(r), upper = get_number(r);
  const kiln_dim a = get_dim(r), b = get_dim(r);
  const kiln_bounds bounds = {lower, upper};
  kiln_symbols *symbols = r->top->symbols;
  if (kind == KILN_ATOM_SYMBOL)
    r->atoms[number] = r->symbols[index];
  else if (kind == KILN_ATOM_UNKNOWN)
    r->atoms[number] =
        kiln_polynomial_intern(symbols, &(kiln_polynomial){.overflow = true}, bounds);
  else
    r->atoms[number] = kiln_dim_compound(symbols, kind, a, b, bounds);
  return r->atoms[number];
}

static kiln_dim get_dim(reader *r) {
  size_t terms = get_count(r);
  kiln_dim sum = kiln_dim_of(terms ? 0 : get_number(r));
  for (; terms > 0; terms--) {
    kiln_dim product = kiln_dim_of(get_number(r));
    for (size_t degree = get_count(r); degree > 0; degree--) {
      const kiln_dim atom = get_atom(r);
      product = kiln_dim_is(product, 1) ? atom : kiln_dim_mul(r->top->symbols, product, atom);
    }
    sum = kiln_dim_is(sum, 0) ? product : kiln_dim_add(r->top->symbols, sum, product);
  }
  return sum;
}

static const kiln_dim *get_dims(reader *r) {
  const size_t count = get_count(r);
  kiln_dim *dims = KILN_NEW(r->arena, kiln_dim, count);
  for (size_t i = 0; i < count; i++) dims[i] = get_dim(r);
  return dims;
}

static kiln_shape get_shape(reader *r) {
  kiln_shape shape = {(int)get_number(r)};
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = get_dim(r);
  return shape;
}

static const void *get_contents(reader *r, const kiln_fact *fact) {
  if (fact->type != KILN_STRING) return kiln_archive_blob(r->archive, get_count(r)).data;
  const kiln_view view = kiln_view_of(fact);
  kiln_string *strings = KILN_NEW(r->arena, kiln_string, kiln_view_count(&view));
  for (size_t i = 0; i < kiln_view_count(&view); i++) strings[i] = get_bytes(r);
  return strings;
}

static kiln_fact get_fact(reader *r) {
  kiln_fact fact = {(kiln_type)get_number(r)};
  fact.shape = get_shape(r);
  fact.is_sequence = get_number(r);
  fact.is_optional = get_number(r);
  if (get_number(r)) {
    const kiln_shape item = get_shape(r);
    fact.item = kiln_arena_copy(r->arena, &item, sizeof item);
  }
  if (get_number(r)) fact.symbolic = get_dims(r);
  if (get_number(r)) fact.data = get_contents(r, &fact);
  return fact;
}

/* ---- Graphs ---- */

typedef struct scope {
  kiln_graph *graph;
  kiln_value **values; /* by number; the first is NULL */
  size_t count;
} scope;

static kiln_graph *get_graph(reader *r, kiln_graph *graph);

static kiln_attr get_attr(reader *r, kiln_graph *graph) {
  kiln_attr attr = {get_name(r)};
  attr.kind = (kiln_attr_kind)get_number(r);
  attr.count = get_count(r);
  switch (attr.kind) {
    case KILN_ATTR_INT:
      attr.integer = get_number(r);
      break;
    case KILN_ATTR_FLOAT:
      memcpy(&attr.real, get_bytes(r).data, sizeof attr.real);
      break;
    case KILN_ATTR_STRING:
      attr.string = get_name(r);
      break;
    case KILN_ATTR_INTS:
      attr.ints = (const int64_t *)get_bytes(r).data;
      break;
    case KILN_ATTR_FLOATS:
      attr.floats = (const float *)get_bytes(r).data;
      break;
    case KILN_ATTR_DIMS:
      attr.dims = get_dims(r);
      break;
    case KILN_ATTR_TENSOR: {
      const kiln_fact tensor = get_fact(r);
      attr.tensor = kiln_arena_copy(r->arena, &tensor, sizeof tensor);
      break;
    }
    case KILN_ATTR_GRAPH:
      attr.graph = get_graph(r, kiln_graph_add_body(graph));
      break;
  }
  return attr;
}

static const kiln_op *get_op(reader *r) {
  const int64_t place = get_number(r);
  return place >= 0 ? kiln_ops[place] : kiln_step_ops[~place];
}

static kiln_value *define(reader *r, scope *s, kiln_value *value) {
  value->name = get_name(r);
  value->fact = get_fact(r);
  KILN_APPEND(r->arena, s->values, s->count, value);
  return value;
}

static kiln_value *get_use(reader *r, scope *s) {
  const size_t number = get_count(r);
  if (number < s->count) return s->values[number];
  return define(r, s, kiln_graph_add_value(s->graph, NULL, &(kiln_fact){0}));
}

static void get_node(reader *r, scope *s) {
  const kiln_op *op = get_op(r);
  const char *name = get_name(r);
  const int input_count = (int)get_number(r), output_count = (int)get_number(r);
  kiln_value **inputs = KILN_NEW(r->arena, kiln_value *, (size_t)input_count);
  for (int i = 0; i < input_count; i++) inputs[i] = get_use(r, s);
  kiln_node *node =
      kiln_graph_add_node(s->graph, NULL, op, name, inputs, input_count, output_count);
  for (int i = 0; i < output_count; i++) define(r, s, node->outputs[i]);
  node->sources = get_names(r, &node->source_count);
  for (size_t left = get_count(r); left > 0; left--)
    KILN_APPEND(r->arena, node->attrs, node->attr_count, get_attr(r, s->graph));
}

static void get_port(reader *r, scope *s, bool is_input) {
  kiln_graph *graph = s->graph;
  const char *name = get_name(r);
  const kiln_fact declared = get_fact(r);
  if (is_input)
    define(r, s, kiln_graph_add_input(graph, name, &declared));
  else
    kiln_graph_add_output(graph, name, get_use(r, s), &declared);
  kiln_port *port =
      is_input ? &graph->inputs[graph->input_count - 1] : &graph->outputs[graph->output_count - 1];
  port->aliases = get_names(r, &port->alias_count);
  port->fallback = get_use(r, s);
}

static kiln_graph *get_graph(reader *r, kiln_graph *graph) {
  scope s = {graph};
  KILN_APPEND(r->arena, s.values, s.count, NULL);
  graph->signatures = get_names(r, &graph->signature_count);
  graph->method = get_name(r);
  for (size_t left = get_count(r); left > 0; left--) get_port(r, &s, true);
  for (size_t left = get_count(r); left > 0; left--) get_node(r, &s);
  for (size_t left = get_count(r); left > 0; left--) get_port(r, &s, false);
  return graph;
}

static void release_archive(void *archive) { kiln_archive_release(archive); }

static kiln_status *get_top_graph(void *argument) {
  reader *r = argument;
  kiln_arena_defer(r->arena, release_archive, kiln_archive_retain(r->archive));
  reader names = {.at = r->symbols_at};
  const size_t count = get_count(&names);
  r->symbols = KILN_NEW(r->arena, kiln_dim, count);
  for (size_t i = 0; i < count; i++)
    r->symbols[i] = kiln_dim_symbol(r->top->symbols, get_name(&names));
  r->symbols_at = names.at;
  get_graph(r, r->top);
  return NULL;
}

kiln_status *kiln_snapshot_read(const kiln_allocator *allocator, kiln_archive *archive,
                                kiln_graph **out) {
  reader r = {archive, kiln_archive_blob(archive, KILN_BLOB_GRAPHS).data,
              kiln_archive_blob(archive, KILN_BLOB_SYMBOLS).data};
  kiln_status *status;
  kiln_graph **last = out;
  while (!(status = kiln_graph_create(allocator, last))) {
    r = (reader){archive, r.at, r.symbols_at, *last, (*last)->arena};
    if ((status = kiln_arena_guard(r.arena, get_top_graph, &r))) break;
    if (!get_number(&r)) return NULL;
    last = &(*last)->next;
  }
  kiln_graph_destroy(*out);
  *out = NULL;
  return status;
}
