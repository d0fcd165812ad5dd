/* What a model needs, found before any of it is converted, so that one error lists all it lacks. */
#include <inttypes.h>

#include "import/lower/missing.h"
#include "import/onnx/node.h"
#include "ops/plugin/custom.h"

typedef struct survey {
  kiln_onnx_import *import;
  kiln_map visited;
  kiln_missing missing;
  const onnx_function **called;
  size_t called_count;
  bool for_one_cpu;
} survey;

kiln_status *kiln_onnx_find_opset(onnx_opset *const *list, size_t count, int *version) {
  for (size_t i = 0; i < count; i++) {
    if (!kiln_onnx_standard(list[i]->domain)) continue;
    if (list[i]->version < KILN_ONNX_OLDEST_OPSET || list[i]->version > KILN_ONNX_NEWEST_OPSET)
      return kiln_unsupported("the model uses opset %" PRId64
                              "; expected %d to %d (onnx.version_converter can change it)",
                              list[i]->version, KILN_ONNX_OLDEST_OPSET, KILN_ONNX_NEWEST_OPSET);
    *version = (int)list[i]->version;
  }
  return NULL;
}

static const char *key_of(kiln_onnx_import *import, const char *domain, const char *name,
                          const char *overload) {
  return kiln_arena_printf(import->base->scratch, "%s\n%s\n%s",
                           kiln_onnx_standard(domain) ? "" : domain, name, overload);
}

static bool is_built_in(const onnx_node *node) {
  return kiln_onnx_knows(node->domain, node->op_type);
}

const onnx_function *kiln_onnx_callee(kiln_onnx_import *import, const onnx_node *node) {
  if (import->functions.count == 0 || is_built_in(node)) return NULL;
  return kiln_name_get(&import->functions,
                       key_of(import, node->domain, node->op_type, node->overload));
}

static void note_operator(survey *job, const onnx_node *node) {
  kiln_arena *scratch = job->import->base->scratch;
  if (is_built_in(node)) return;
  const char *key = key_of(job->import, node->domain, node->op_type, node->overload);
  const onnx_function *function = kiln_name_get(&job->import->functions, key);
  if (function) {
    if (!kiln_name_get(&job->visited, key))
      KILN_APPEND(scratch, job->called, job->called_count, function);
    kiln_name_put(&job->visited, key, job);
    return;
  }
  if (kiln_custom_find(job->import->base->operators, node->domain, node->op_type)) return;
  job->for_one_cpu |= kiln_is(node->domain, "com.microsoft.nchwc") ||
                      kiln_is(node->domain, "com.ms.internal.nhwc") ||
                      strncmp(node->op_type, "Nhwc", 4) == 0;
  const bool takes_maps =
      kiln_is(node->domain, "ai.onnx.ml") &&
      (kiln_is(node->op_type, "DictVectorizer") || kiln_is(node->op_type, "CastMap"));
  const char *origin = takes_maps ? "its input is a map, not a tensor: export the steps after it"
                       : kiln_onnx_standard(node->domain) ? "ai.onnx"
                                                          : node->domain;
  kiln_missing_add(&job->missing, origin, node->op_type);
}

/* Subgraphs nest no deeper than the file's messages may. */
static void visit(survey *job, onnx_node *const *nodes, size_t count) {
  for (size_t n = 0; n < count; n++) {
    note_operator(job, nodes[n]);
    for (size_t a = 0; a < nodes[n]->n_attribute; a++) {
      const onnx_attribute *attribute = nodes[n]->attribute[a];
      if (attribute->g) visit(job, attribute->g->node, attribute->g->n_node);
      for (size_t g = 0; g < attribute->n_graphs; g++)
        visit(job, attribute->graphs[g]->node, attribute->graphs[g]->n_node);
    }
  }
}

kiln_status *kiln_onnx_survey(kiln_onnx_import *import, const onnx_model *model) {
  for (size_t i = 0; i < model->n_functions; i++) {
    onnx_function *function = model->functions[i];
    kiln_name_put(&import->functions,
                  key_of(import, function->domain, function->name, function->overload), function);
  }
  survey job = {.import = import,
                .visited.arena = import->base->scratch,
                .missing.by_name.arena = import->base->scratch};
  visit(&job, model->graph->node, model->graph->n_node);
  for (size_t i = 0; i < job.called_count; i++)
    visit(&job, job.called[i]->node, job.called[i]->n_node);
  if (job.for_one_cpu)
    return kiln_unsupported(
        "ONNX Runtime laid this file out for one kind of processor (NCHWc or NHWC); use the "
        "original model, or save it again with graph_optimization_level = ORT_ENABLE_EXTENDED");
  return kiln_missing_report(&job.missing);
}
