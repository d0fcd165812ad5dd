/* From an ONNX file to a graph: the file itself, and the model's inputs and outputs. */
#include <string.h>

#include "import/lower/message.h"
#include "import/lower/ports.h"
#include "import/onnx/node.h"
#include "import/onnx/onnx.h"

const Kiln__Onnx__TensorType *kiln_onnx_unwrap(const Kiln__Onnx__Type *type, kiln_fact *fact) {
  fact->is_optional = type && type->optional_type;
  if (fact->is_optional) type = type->optional_type->elem_type;
  fact->is_sequence = type && type->sequence_type;
  if (fact->is_sequence) type = type->sequence_type->elem_type;
  return type ? type->tensor_type : NULL;
}

static bool is_fixed(const Kiln__Onnx__Dimension *dim) {
  return dim->has_dim_value && dim->dim_value >= 0;
}

/* NULL for the spellings that mean "any size", which must not tie two sizes together. */
static const char *name_of(const Kiln__Onnx__Dimension *dim) {
  static const char *const anonymous[] = {"", "?", "*", "-1", "None"};
  for (size_t i = 0; i < KILN_COUNT(anonymous); i++)
    if (kiln_is(dim->dim_param, anonymous[i])) return NULL;
  return dim->dim_param;
}

static kiln_dim read_dim(kiln_symbols *symbols, const Kiln__Onnx__Dimension *dim) {
  return is_fixed(dim) ? kiln_dim_of(dim->dim_value) : kiln_dim_symbol(symbols, name_of(dim));
}

/* Its tensors bind no symbol: there may be none of them, or several of different sizes. */
static kiln_value *add_holder(kiln_graph *graph, const char *name, kiln_fact *fact) {
  kiln_shape *item = kiln_arena_copy(graph->arena, &fact->shape, sizeof *item);
  for (int axis = 0; axis < item->rank; axis++)
    if (!kiln_dim_known(item->dims[axis])) item->dims[axis] = kiln_dim_unknown(graph->symbols);
  fact->item = item;
  fact->shape.rank = KILN_UNKNOWN_RANK;
  return kiln_graph_add_input(graph, name, fact);
}

/* A default cannot follow the sizes of other inputs, so an optional input's are its own. */
static kiln_status *add_port(kiln_onnx_scope *scope, const onnx_value_info *info, bool optional,
                             kiln_value **out) {
  kiln_graph *graph = scope->import->graph;
  kiln_fact fact = {.shape.rank = KILN_UNKNOWN_RANK};
  const Kiln__Onnx__TensorType *type = kiln_onnx_unwrap(info->type, &fact);
  if (!*info->name) return kiln_invalid("it has no name");
  if (!type)
    return kiln_unsupported(
        "expected a tensor, a sequence of tensors, or an optional one of those");
  KILN_TRY(kiln_onnx_type(type->elem_type, &fact.type));
  if (type->shape) {
    if (type->shape->n_dim > KILN_MAX_RANK)
      return kiln_unsupported("rank %zu is above the limit of %d", type->shape->n_dim,
                              KILN_MAX_RANK);
    fact.shape.rank = (int)type->shape->n_dim;
    for (int i = 0; i < fact.shape.rank; i++) {
      const Kiln__Onnx__Dimension *dim = type->shape->dim[i];
      fact.shape.dims[i] = optional && !is_fixed(dim) ? kiln_dim_symbol(graph->symbols, NULL)
                                                      : read_dim(graph->symbols, dim);
    }
  }
  if (!kiln_fact_is_tensor(&fact)) {
    *out = add_holder(graph, info->name, &fact);
    return fact.type ? NULL : kiln_invalid("the model does not say what type it has");
  }
  const kiln_tensor_info *hint = kiln_input_hint(scope->import->base, info->name);
  return kiln_import_input(graph, info->name, &fact, hint, out);
}

static bool is_optional(const kiln_model_options *options, const char *name) {
  for (size_t i = 0; options && i < options->optional_input_count; i++)
    if (strcmp(options->optional_inputs[i], name) == 0) return true;
  return false;
}

static kiln_status *add_input(kiln_onnx_scope *scope, const onnx_value_info *info) {
  kiln_graph *graph = scope->import->graph;
  kiln_value *input, *fallback;
  if (!kiln_name_get(&scope->names, info->name)) {
    KILN_TRY(add_port(scope, info, false, &input));
    return kiln_onnx_define(scope, info->name, input);
  }
  /* Old files list every weight as an input too. */
  if (!is_optional(scope->import->base->options, info->name)) return NULL;
  KILN_TRY(kiln_onnx_look_up(scope, info->name, &fallback));
  if (!kiln_value_is_constant(fallback)) return NULL; /* the input is listed twice */
  KILN_TRY(add_port(scope, info, true, &input));
  KILN_TRY(kiln_check_default(&fallback->fact, &input->fact));
  graph->inputs[graph->input_count - 1].fallback = fallback;
  kiln_onnx_redefine(scope, info->name, input);
  return NULL;
}

/* Exporters often leave out an output's shape or record the one that they traced with, so what was
 * inferred comes first, and the declaration only fills its gaps. */
static kiln_fact describe_output(kiln_symbols *symbols, const kiln_fact *inferred,
                                 const Kiln__Onnx__TensorType *type) {
  kiln_fact fact = {.type = inferred->type, .shape = inferred->shape};
  if (!type) return fact;
  if (fact.type == KILN_UNDEFINED && kiln_type_size((kiln_type)type->elem_type))
    fact.type = (kiln_type)type->elem_type;
  if (!type->shape || type->shape->n_dim > KILN_MAX_RANK) return fact;
  const int rank = (int)type->shape->n_dim;
  const bool unranked = fact.shape.rank == KILN_UNKNOWN_RANK;
  if (!unranked && fact.shape.rank != rank) return fact;
  fact.shape.rank = rank;
  for (int i = 0; i < rank; i++) {
    const Kiln__Onnx__Dimension *declared = type->shape->dim[i];
    kiln_dim *dim = &fact.shape.dims[i];
    const bool is_formula = !kiln_dim_known(*dim) && kiln_dim_symbol_index(*dim) < 0;
    if (unranked || !kiln_dim_evaluable(*dim) || (is_formula && !is_fixed(declared)))
      *dim = read_dim(symbols, declared);
  }
  return fact;
}

static kiln_status *add_output(kiln_onnx_scope *scope, kiln_map *seen,
                               const onnx_value_info *info) {
  kiln_graph *graph = scope->import->graph;
  kiln_value *value;
  KILN_TRY(kiln_onnx_look_up(scope, info->name, &value));
  if (!value) return kiln_invalid("it is an optional value that was left out");
  kiln_lowering op = kiln_lowering_of(scope->import->base, graph, info->name, "SequenceConstruct");
  value = kiln_sequence_in_graph(&op, value);
  KILN_TRY(op.status);
  if (kiln_name_get(seen, info->name)) return NULL;
  kiln_name_put(seen, info->name, value);
  const kiln_fact fact =
      describe_output(graph->symbols, &value->fact, kiln_onnx_unwrap(info->type, &(kiln_fact){0}));
  kiln_graph_add_output(graph, info->name, value, &fact);
  return NULL;
}

static kiln_status *import_graph(kiln_onnx_scope *scope, const onnx_graph *graph) {
  KILN_TRY(kiln_onnx_declare_initializers(scope, graph));
  for (size_t i = 0; i < graph->n_input; i++)
    KILN_TRY_IN(add_input(scope, graph->input[i]), "input '%s'", graph->input[i]->name);
  KILN_TRY(kiln_onnx_convert(scope, graph->node, graph->n_node));
  kiln_map seen = {.arena = scope->import->base->scratch};
  for (size_t i = 0; i < graph->n_output; i++)
    KILN_TRY_IN(add_output(scope, &seen, graph->output[i]), "output '%s'", graph->output[i]->name);
  return NULL;
}

static kiln_status *import_file(void *context, kiln_graph *graph) {
  kiln_onnx_import *import = context;
  import->graph = graph;
  kiln_status *status =
      kiln_import_message(import->base, &kiln__onnx__model__descriptor, &import->file);
  if (kiln_status_code(status) == KILN_INVALID_ARGUMENT)
    return kiln_status_wrap(status, "not a whole ONNX model");
  KILN_TRY(status);

  const onnx_model *model = import->file.message;
  if (!model->graph || model->n_opset_import == 0)
    return kiln_invalid(
        "not a whole ONNX model: expected %s, so the file is truncated or of another format",
        model->graph ? "a list of operator sets" : "a graph");
  kiln_onnx_scope scope = {.import = import,
                           .names.arena = import->base->scratch,
                           .arguments.arena = import->base->scratch,
                           .prefix = ""};
  KILN_TRY(kiln_onnx_find_opset(model->opset_import, model->n_opset_import, &scope.opset));
  KILN_TRY(kiln_onnx_survey(import, model));
  return import_graph(&scope, model->graph);
}

static kiln_status *import_model(kiln_import *base) {
  kiln_onnx_import import = {.base = base};
  import.functions.arena = import.constants.arena = import.sorted.arena = base->scratch;
  import.files.arena = base->scratch;
  return kiln_import_graph(base, KILN_DEFAULT_SIGNATURE, import_file, &import);
}

/* The format has no magic number, but writers put the fields in order: ir_version comes first. */
static bool recognises(const kiln_import *import) {
  enum { IR_VERSION_TAG = 0x08 };
  return import->bytes > 0 && *(const uint8_t *)import->data == IR_VERSION_TAG;
}

const kiln_importer kiln_onnx_importer = {.format = "onnx",
                                          .recognises = recognises,
                                          .import = import_model,
                                          .list_operators = kiln_onnx_list_operators};
