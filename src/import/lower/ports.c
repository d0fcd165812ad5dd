#include "import/lower/ports.h"

#include "import/lower/names.h"

const kiln_tensor_info *kiln_input_hint(const kiln_import *import, const char *name) {
  const kiln_model_options *options = import->options;
  for (size_t i = 0; i < options->input_count; i++)
    if (kiln_is(options->inputs[i].name, name)) return &options->inputs[i];
  return options->input_count == 1 && !*options->inputs->name ? options->inputs : NULL;
}

static kiln_shape hinted_shape(kiln_symbols *symbols, const kiln_tensor_info *hint) {
  kiln_shape shape = {.rank = hint->rank};
  for (int axis = 0; axis < hint->rank; axis++)
    shape.dims[axis] = hint->shape[axis] < 0 ? kiln_dim_symbol(symbols, hint->dim_names[axis])
                                             : kiln_dim_of(hint->shape[axis]);
  return shape;
}

kiln_status *kiln_import_input(kiln_graph *graph, const char *name, const kiln_fact *declared,
                               const kiln_tensor_info *hint, kiln_value **out) {
  *out = NULL;
  kiln_fact fact = {.type = declared->type, .shape = declared->shape};
  if (hint && fact.type == KILN_UNDEFINED) fact.type = hint->type;
  if (hint && fact.shape.rank == KILN_UNKNOWN_RANK) fact.shape = hinted_shape(graph->symbols, hint);
  if (fact.type == KILN_UNDEFINED) return kiln_invalid("the model does not say what type it has");
  int64_t fixed[KILN_MAX_RANK] = {0};
  for (int axis = 0; axis < fact.shape.rank; axis++)
    fixed[axis] = kiln_dim_known(fact.shape.dims[axis]) ? fact.shape.dims[axis].value : 1;
  size_t bytes;
  KILN_TRY(kiln_tensor_bytes(fact.type, fixed, KILN_MAX(fact.shape.rank, 0), &bytes));
  *out = kiln_graph_add_input(graph, name, &fact);
  return NULL;
}

kiln_status *kiln_check_default(const kiln_fact *value, const kiln_fact *declared) {
  const kiln_shape *shape = &declared->shape;
  bool fits = kiln_fact_is_tensor(declared) && value->type == declared->type &&
              (shape->rank == KILN_UNKNOWN_RANK || shape->rank == value->shape.rank);
  for (int axis = 0; fits && axis < shape->rank; axis++)
    fits = !kiln_dim_conflict(value->shape.dims[axis], shape->dims[axis]);
  if (fits) return NULL;
  return kiln_invalid("its initializer is %s %s; expected %s %s, as it is declared",
                      kiln_type_name(value->type), kiln_shape_label(&value->shape).text,
                      kiln_type_name(declared->type), kiln_shape_label(shape).text);
}
