/* What a model needs, found before any of it is converted, so that one error lists all it lacks. */
#include <inttypes.h>
#include <stdlib.h>

#include "import/onnx/lower.h"

typedef struct missing_operator {
  const char *domain, *type;
  size_t count;
} missing_operator;

typedef struct survey {
  kiln_onnx_import *import;
  kiln_map visited, by_name;
  missing_operator **missing;
  size_t missing_count;
  const onnx_function **called;
  size_t called_count;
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
  return kiln_arena_printf(import->scratch, "%s\n%s\n%s", kiln_onnx_standard(domain) ? "" : domain,
                           name, overload);
}

static bool is_built_in(const onnx_node *node) {
  return kiln_onnx_standard(node->domain) && (kiln_onnx_find_lowering(node->op_type) ||
                                              kiln_op_find(kiln_onnx_current_name(node->op_type)));
}

const onnx_function *kiln_onnx_callee(kiln_onnx_import *import, const onnx_node *node) {
  if (import->functions.count == 0 || is_built_in(node)) return NULL;
  return kiln_onnx_get(&import->functions,
                       key_of(import, node->domain, node->op_type, node->overload));
}

static void note_operator(survey *job, const onnx_node *node) {
  kiln_arena *scratch = job->import->scratch;
  if (is_built_in(node)) return;
  const char *key = key_of(job->import, node->domain, node->op_type, node->overload);
  const onnx_function *function = kiln_onnx_get(&job->import->functions, key);
  if (function) {
    if (!kiln_onnx_get(&job->visited, key))
      KILN_APPEND(scratch, job->called, job->called_count, function);
    kiln_onnx_put(&job->visited, key, job);
    return;
  }
  missing_operator *entry = kiln_onnx_get(&job->by_name, key);
  if (!entry) {
    entry = KILN_NEW(scratch, missing_operator, 1);
    *entry = (missing_operator){kiln_onnx_standard(node->domain) ? "ai.onnx" : node->domain,
                                node->op_type};
    kiln_onnx_put(&job->by_name, key, entry);
    KILN_APPEND(scratch, job->missing, job->missing_count, entry);
  }
  entry->count++;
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

static int compare_missing(const void *a, const void *b) {
  const missing_operator *x = *(missing_operator *const *)a, *y = *(missing_operator *const *)b;
  const int order = strcmp(x->domain, y->domain);
  return order ? order : strcmp(x->type, y->type);
}

static kiln_status *report(survey *job) {
  qsort(job->missing, job->missing_count, sizeof *job->missing, compare_missing);
  kiln_text list = {0};
  for (size_t i = 0; i < job->missing_count; i++) {
    const missing_operator *entry = job->missing[i];
    kiln_text_printf(&list, "%s%s (%s, %zu node%s)", i ? ", " : "", entry->type, entry->domain,
                     entry->count, entry->count == 1 ? "" : "s");
  }
  kiln_status *status =
      list.failed ? kiln_out_of_memory()
                  : kiln_unsupported("the model uses %zu operator%s that Kiln does not support: %s",
                                     job->missing_count, job->missing_count == 1 ? "" : "s",
                                     kiln_text_string(&list));
  kiln_text_free(&list);
  return status;
}

kiln_status *kiln_onnx_survey(kiln_onnx_import *import, const onnx_model *model) {
  for (size_t i = 0; i < model->n_functions; i++) {
    onnx_function *function = model->functions[i];
    kiln_onnx_put(&import->functions,
                  key_of(import, function->domain, function->name, function->overload), function);
  }
  survey job = {
      .import = import, .visited.arena = import->scratch, .by_name.arena = import->scratch};
  visit(&job, model->graph->node, model->graph->n_node);
  for (size_t i = 0; i < job.called_count; i++)
    visit(&job, job.called[i]->node, job.called[i]->n_node);
  return job.missing_count ? report(&job) : NULL;
}
