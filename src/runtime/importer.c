#include "runtime/importer.h"

#include <string.h>

#include "graph/equal.h"

typedef struct filling {
  kiln_status *(*fill)(void *context, kiln_graph *graph);
  void *context;
  const char *signature;
  kiln_graph *graph;
  const kiln_graph *twin; /* the new graph; `graph` may come to be an earlier one that equals it */
} filling;

static kiln_status *fill_graph(void *argument) {
  const filling *f = argument;
  KILN_TRY(f->fill(f->context, f->graph));
  if (!f->graph->output_count)
    return kiln_invalid("the graph has no outputs; expected at least one");
  kiln_graph_prune(f->graph);
  return NULL;
}

static bool are_twins(const kiln_graph *a, const kiln_graph *b) {
  return strcmp(a->method ? a->method : "", b->method ? b->method : "") == 0 &&
         kiln_graph_equal(a, b);
}

static void share_aliases(kiln_graph *graph, kiln_port *ports, const kiln_port *twins,
                          size_t count) {
  for (size_t i = 0; i < count; i++)
    for (size_t k = 0; k < twins[i].alias_count; k++)
      kiln_port_add_alias(graph, &ports[i], twins[i].aliases[k]);
}

static kiln_status *name_graph(void *argument) {
  const filling *f = argument;
  kiln_graph *graph = f->graph;
  const char *name = kiln_arena_printf(graph->arena, "%s", f->signature);
  KILN_APPEND(graph->arena, graph->signatures, graph->signature_count, name);
  if (graph == f->twin) return NULL;
  share_aliases(graph, graph->inputs, f->twin->inputs, graph->input_count);
  share_aliases(graph, graph->outputs, f->twin->outputs, graph->output_count);
  return NULL;
}

kiln_status *kiln_import_graph(kiln_import *import, const char *signature,
                               kiln_status *(*fill)(void *context, kiln_graph *graph),
                               void *context) {
  /* The import owns the graph from the start, in case the scratch arena runs dry. */
  kiln_graph **last = &import->graphs;
  while (*last) last = &(*last)->next;
  KILN_TRY(kiln_graph_create(kiln_arena_allocator(import->scratch), last));
  filling f = {fill, context, signature, *last, *last};
  kiln_status *status = kiln_arena_guard(f.graph->arena, fill_graph, &f);
  if (!status) {
    /* Keras saves one function under two names, which then share their folded and packed weights.
     */
    f.graph = import->graphs;
    while (f.graph != *last && !are_twins(f.graph, *last)) f.graph = f.graph->next;
    status = kiln_arena_guard(f.graph->arena, name_graph, &f);
  }
  if (status || f.graph != *last) {
    kiln_graph_destroy(*last);
    *last = NULL;
  }
  return status;
}

kiln_status *kiln_import_spend(kiln_import *import, size_t amount) {
  if (amount > import->budget)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                       "the model's functions, loops and sequences expand to too large a graph");
  import->budget -= amount;
  return NULL;
}
