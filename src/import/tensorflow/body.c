/* Resolves the names in a graph or a function, once however often it is called. */
#include <stdlib.h>

#include "base/suggestion.h"
#include "import/lower/message.h"
#include "import/tensorflow/import.h"

enum { MAX_OUTPUTS = 1 << 16 };

kiln_status *kiln_tf_open(kiln_tf_import *import, kiln_import *base,
                          const ProtobufCMessageDescriptor *type, const char *what) {
  const kiln_map empty = {.arena = base->scratch};
  *import = (kiln_tf_import){.base = base};
  import->operators = import->functions = import->bodies = empty;
  import->resources = import->handles = import->assets = empty;
  kiln_tf_index_operators(&import->operators);
  kiln_status *status = kiln_import_message(base, type, &import->file);
  return kiln_status_code(status) == KILN_INVALID_ARGUMENT
             ? kiln_status_wrap(status, "not a whole %s", what)
             : status;
}

/* ---- Outputs ---- */

/* How many tensors an attribute says that a list has. */
static int64_t list_length(const tf_node *node, const char *name) {
  const tf_value *value = kiln_tf_node_attr(node, name);
  if (value && value->kind_case == KILN__TF__VALUE__KIND_I) return KILN_MAX(value->i, 0);
  if (!value || value->kind_case != KILN__TF__VALUE__KIND_LIST) return 0;
  const tf_list *list = value->list;
  return (int64_t)(list->n_type + list->n_shape + list->n_i + list->n_s);
}

/* How many outputs come before the argument `wanted`; all of them, if there is no such argument. */
static int64_t outputs_before(const kiln_tf_import *import, const kiln_tf_vertex *vertex,
                              kiln_string wanted) {
  int64_t count = 0;
  if (vertex->op == &kiln_tf_direct_call) {
    const tf_function *callee = kiln_name_get(&import->functions, vertex->message->op);
    for (size_t i = 0; i < callee->signature->n_output_arg; i++, count++) {
      const char *name = callee->signature->output_arg[i]->name;
      if (wanted.data && strlen(name) == wanted.size && !memcmp(name, wanted.data, wanted.size))
        break;
    }
    return count;
  }
  if (vertex->op->flags & KILN_TF_NO_OUTPUTS) return 0;
  if (!vertex->op->outputs) return !wanted.data;
  for (const char *at = vertex->op->outputs; *at; at += strspn(at, " ")) {
    const size_t name = strcspn(at, "* "), whole = strcspn(at, " ");
    if (wanted.data && name == wanted.size && !memcmp(at, wanted.data, name)) break;
    char attribute[64] = "";
    if (name < whole)
      memcpy(attribute, at + name + 1, KILN_MIN(whole - name, sizeof attribute) - 1);
    const int64_t length = name < whole ? list_length(vertex->message, attribute) : 1;
    count += KILN_MIN(length, MAX_OUTPUTS + 1);
    at += whole;
  }
  return count;
}

/* The main graph writes "node" or "node:1"; a function writes "argument" or "node:output:1". */
static kiln_status *resolve(const kiln_tf_import *import, const kiln_tf_body *body,
                            const char *text, kiln_tf_edge *out) {
  const size_t length = strcspn(text, ":");
  *out = (kiln_tf_edge){kiln_map_get(&body->by_name, text, length)};
  if (!out->from) return kiln_invalid("no node is named '%.*s'", (int)length, text);
  const char *number = text + length;
  if (!*number++) return NULL;
  if (body->function) {
    const kiln_string argument = {number, strcspn(number, ":")};
    if (out->from->op) out->index = outputs_before(import, out->from, argument);
    number += argument.size;
    if (!*number++) return NULL;
  }
  char *end;
  const long index = strtol(number, &end, 10);
  if (end == number || *end || index < 0 || index > MAX_OUTPUTS)
    return kiln_invalid("'%s' is not a tensor's name; expected a number after the colon", text);
  out->index += index;
  return NULL;
}

kiln_status *kiln_tf_find(const kiln_tf_import *import, const char *name, kiln_tf_edge *out) {
  const kiln_tf_body *body = import->main;
  kiln_status *status = resolve(import, body, name, out);
  if (!status || out->from) return status;
  kiln_suggestion near = {.typed = name};
  for (size_t i = 0; i < body->count; i++)
    kiln_suggestion_offer(&near, body->vertices[i].message->name);
  if (!near.best) return status;
  kiln_status_free(status);
  return kiln_invalid("no node is named '%s'; did you mean '%s'?", name, near.best);
}

/* ---- Nodes ---- */

static kiln_status *declare(kiln_tf_import *import, kiln_tf_body *body, const tf_node *message) {
  kiln_tf_vertex *vertex = &body->vertices[body->count++];
  if (kiln_name_get(&body->by_name, message->name))
    return kiln_invalid("two nodes are named '%s'", message->name);
  kiln_name_put(&body->by_name, message->name, vertex);
  vertex->message = message;
  vertex->op = kiln_name_get(&import->operators, message->op);
  if (!vertex->op && kiln_name_get(&import->functions, message->op))
    vertex->op = &kiln_tf_direct_call;
  const int64_t outputs = vertex->op ? outputs_before(import, vertex, (kiln_string){0}) : 1;
  if (outputs > MAX_OUTPUTS)
    return kiln_unsupported("node '%s' has more than the limit of %d outputs", message->name,
                            MAX_OUTPUTS);
  vertex->output_count = (int)outputs;
  return NULL;
}

static kiln_status *connect(kiln_tf_import *import, const kiln_tf_body *body,
                            kiln_tf_vertex *vertex) {
  const tf_node *message = vertex->message;
  vertex->inputs = KILN_NEW(import->base->scratch, kiln_tf_edge, message->n_input);
  for (int ordering = 0; ordering < 2; ordering++) {
    vertex->data_count = vertex->input_count;
    for (size_t i = 0; i < message->n_input; i++) {
      if ((message->input[i][0] == '^') != ordering) continue;
      kiln_tf_edge *edge = &vertex->inputs[vertex->input_count++];
      KILN_TRY(resolve(import, body, message->input[i] + ordering, edge));
      KILN_APPEND(import->base->scratch, edge->from->readers, edge->from->reader_count, vertex);
    }
  }
  return NULL;
}

/* ---- Effects ---- */

static bool may_write(const kiln_tf_vertex *vertex) {
  static const char *const families[] = {"Assign",   "Apply",       "CountUpTo", "Initialize",
                                         "Resource", "LookupTable", "Scatter",   "SparseApply"};
  if (vertex->op) return vertex->op->flags & KILN_TF_WRITES;
  for (size_t i = 0; i < KILN_COUNT(families); i++)
    if (!strncmp(vertex->message->op, families[i], strlen(families[i]))) return true;
  return false;
}

static kiln_status *index_function(kiln_tf_import *import, const char *name, int depth,
                                   kiln_tf_body **out);

static kiln_status *note_call(kiln_tf_import *import, kiln_tf_vertex *vertex, const char *name,
                              int depth) {
  kiln_tf_body *callee;
  if (!kiln_name_get(&import->functions, name)) return NULL;
  KILN_TRY(index_function(import, name, depth + 1, &callee));
  vertex->has_effect |= callee->has_effect;
  return NULL;
}

kiln_status *kiln_tf_visit_callees(kiln_tf_import *import, kiln_tf_vertex *vertex, int depth,
                                   kiln_tf_callee_visitor *visit) {
  const tf_node *message = vertex->message;
  if (vertex->op == &kiln_tf_direct_call) KILN_TRY(visit(import, vertex, message->op, depth));
  for (size_t a = 0; vertex->op && a < message->n_attr; a++) {
    const tf_value *value = message->attr[a]->value;
    if (value && value->kind_case == KILN__TF__VALUE__KIND_FUNC)
      KILN_TRY(visit(import, vertex, value->func->name, depth));
    for (size_t i = 0;
         value && value->kind_case == KILN__TF__VALUE__KIND_LIST && i < value->list->n_func; i++)
      KILN_TRY(visit(import, vertex, value->list->func[i]->name, depth));
  }
  return NULL;
}

static kiln_status *find_effects(kiln_tf_import *import, kiln_tf_body *body, int depth) {
  kiln_tf_vertex **found = KILN_NEW(import->base->scratch, kiln_tf_vertex *, body->count);
  size_t count = 0;
  for (kiln_tf_vertex *vertex = body->vertices; vertex < body->vertices + body->count; vertex++) {
    vertex->has_effect = may_write(vertex);
    KILN_TRY(kiln_tf_visit_callees(import, vertex, depth, note_call));
    if (vertex->has_effect) found[count++] = vertex;
  }
  body->has_effect = count > 0;
  for (size_t next = 0; next < count; next++) {
    for (size_t i = 0; i < found[next]->reader_count; i++) {
      kiln_tf_vertex *reader = found[next]->readers[i];
      if (!reader->has_effect) found[count++] = reader;
      reader->has_effect = true;
    }
  }
  return NULL;
}

/* ---- Bodies ---- */

static kiln_status *index_nodes(kiln_tf_import *import, kiln_tf_body *body, tf_node *const *nodes,
                                size_t count, int depth) {
  for (size_t i = 0; i < count; i++) KILN_TRY(declare(import, body, nodes[i]));
  for (size_t i = 0; i < body->count; i++)
    KILN_TRY_IN(connect(import, body, &body->vertices[i]), "node '%s'",
                body->vertices[i].message->name);
  kiln_tf_find_frames(import->base->scratch, body);
  return find_effects(import, body, depth);
}

static kiln_tf_body *new_body(kiln_arena *scratch, const tf_function *function, size_t room) {
  kiln_tf_body *body = KILN_NEW(scratch, kiln_tf_body, 1);
  *body = (kiln_tf_body){function, KILN_NEW(scratch, kiln_tf_vertex, room), .by_name = {scratch}};
  return body;
}

static kiln_status *fill_function(kiln_tf_import *import, kiln_tf_body *body, int depth) {
  kiln_arena *scratch = import->base->scratch;
  const tf_function *function = body->function;
  const Kiln__Tf__Function__Signature *signature = function->signature;
  for (; body->argument_count < signature->n_input_arg; body->argument_count++) {
    tf_node *argument = KILN_NEW(scratch, tf_node, 1);
    argument->name = signature->input_arg[body->argument_count]->name;
    argument->op = "Placeholder";
    KILN_TRY(declare(import, body, argument));
  }
  KILN_TRY(index_nodes(import, body, function->node_def, function->n_node_def, depth));

  kiln_map returned = {.arena = scratch};
  for (size_t i = 0; i < function->n_ret; i++)
    kiln_name_put(&returned, function->ret[i]->key, function->ret[i]->value);
  body->results = KILN_NEW(scratch, kiln_tf_edge, signature->n_output_arg);
  for (; body->result_count < signature->n_output_arg; body->result_count++) {
    const char *name = signature->output_arg[body->result_count]->name;
    const char *text = kiln_name_get(&returned, name);
    if (!text) return kiln_invalid("nothing is returned as '%s'", name);
    KILN_TRY(resolve(import, body, text, &body->results[body->result_count]));
  }
  return NULL;
}

static kiln_status *index_function(kiln_tf_import *import, const char *name, int depth,
                                   kiln_tf_body **out) {
  const tf_function *function = kiln_name_get(&import->functions, name);
  *out = NULL;
  if (!function) return kiln_invalid("the file has no function named '%s'", name);
  kiln_tf_body *body = kiln_recall(&import->bodies, function);
  if (!body) {
    if (depth > KILN_MAX_NESTING)
      return kiln_unsupported("calls nest more than %d deep", KILN_MAX_NESTING);
    body = new_body(import->base->scratch, function,
                    function->signature->n_input_arg + function->n_node_def);
    kiln_remember(&import->bodies, function, body);
    KILN_TRY_IN(fill_function(import, body, depth), "function '%s'", name);
  }
  *out = body;
  return NULL;
}

kiln_status *kiln_tf_function(kiln_tf_import *import, const char *name, kiln_tf_body **out) {
  return index_function(import, name, 0, out);
}

kiln_status *kiln_tf_index(kiln_tf_import *import, const tf_graph *graph) {
  if (!graph || !graph->n_node) return kiln_invalid("the graph has no nodes");
  for (size_t i = 0; graph->library && i < graph->library->n_function; i++) {
    tf_function *function = graph->library->function[i];
    if (function->signature) kiln_name_put(&import->functions, function->signature->name, function);
  }
  import->main = new_body(import->base->scratch, NULL, graph->n_node);
  return index_nodes(import, import->main, graph->node, graph->n_node, 0);
}
