/* From the file's names to the graph's values. */
#include "import/onnx/import.h"

typedef struct binding {
  kiln_value *value; /* NULL until an initializer is read */
  const onnx_tensor *dense;
  const onnx_sparse_tensor *sparse;
} binding;

static kiln_status *bind(kiln_onnx_scope *scope, const char *name, binding meaning) {
  if (!*name) return NULL;
  if (kiln_name_get(&scope->names, name)) return kiln_invalid("'%s' is defined twice", name);
  kiln_name_put(&scope->names, name,
                kiln_arena_copy(scope->import->base->scratch, &meaning, sizeof meaning));
  return NULL;
}

kiln_status *kiln_onnx_declare_initializers(kiln_onnx_scope *scope, const onnx_graph *graph) {
  for (size_t i = 0; i < graph->n_initializer; i++)
    KILN_TRY(bind(scope, graph->initializer[i]->name, (binding){.dense = graph->initializer[i]}));
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    const onnx_sparse_tensor *sparse = graph->sparse_initializer[i];
    if (sparse->values) KILN_TRY(bind(scope, sparse->values->name, (binding){.sparse = sparse}));
  }
  return NULL;
}

kiln_status *kiln_onnx_define(kiln_onnx_scope *scope, const char *name, kiln_value *value) {
  return bind(scope, name, (binding){.value = value});
}

void kiln_onnx_redefine(kiln_onnx_scope *scope, const char *name, kiln_value *value) {
  *(binding *)kiln_name_get(&scope->names, name) = (binding){value};
}

kiln_status *kiln_onnx_look_up(const kiln_onnx_scope *scope, const char *name, kiln_value **out) {
  kiln_onnx_import *import = scope->import;
  *out = NULL;
  binding *found = NULL;
  for (; scope && !found; scope = scope->outer) found = kiln_name_get(&scope->names, name);
  if (!found)
    return kiln_invalid("'%s' is not an input, an initializer or the output of a node", name);
  if (!found->value && (found->dense || found->sparse)) {
    KILN_TRY_IN(found->dense ? kiln_onnx_read_tensor(import, found->dense, &found->value)
                             : kiln_onnx_read_sparse(import, found->sparse, &found->value),
                "initializer '%s'", name);
    found->value->name = kiln_arena_copy(import->graph->arena, name, strlen(name) + 1);
  }
  *out = found->value;
  return NULL;
}
