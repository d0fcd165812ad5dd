#include "cache/tables.h"

#include "base/map.h"
#include "ops/registry.h"

typedef struct copying {
  const kiln_archive *snapshot;
  kiln_graph *graphs;
  kiln_map copies; /* buffers, by the address of what they copy */
} copying;

static bool is_table(const kiln_value *value) {
  for (const kiln_use *use = value->uses; use; use = use->next) {
    const kiln_op *op = use->node ? use->node->op : NULL;
    if (op != &kiln_op_gather && op != &kiln_op_embeddings && op != &kiln_op_segment_reduce)
      return false;
  }
  return kiln_value_is_constant(value) && value->fact.type != KILN_STRING;
}

static kiln_status *copy_table(copying *c, kiln_value *table) {
  const kiln_view view = kiln_view_of(&table->fact);
  const size_t bytes = kiln_view_bytes(&view);
  if (bytes < KILN_HUGE_PAGE) return NULL;
  kiln_arena *arena = c->copies.arena;
  const kiln_blob key = {view.data, bytes};
  kiln_buffer *copy = kiln_map_get(&c->copies, &key, sizeof key);
  if (copy) {
    table->buffer = kiln_buffer_retain(copy);
  } else if (kiln_archive_use_huge_pages(c->snapshot, view.data, bytes)) {
    return NULL;
  } else {
    KILN_TRY(kiln_buffer_create(kiln_arena_allocator(arena), bytes, &table->buffer));
    kiln_map_put(&c->copies, kiln_arena_copy(arena, &key, sizeof key), sizeof key, table->buffer);
    kiln_archive_copy(c->snapshot, kiln_buffer_data(table->buffer), view.data, bytes);
  }
  table->fact.data = kiln_buffer_data(table->buffer);
  return NULL;
}

static kiln_status *copy_in(copying *c, const kiln_graph *graph) {
  for (size_t id = 0; id < graph->value_count; id++)
    if (is_table(graph->values[id])) KILN_TRY(copy_table(c, graph->values[id]));
  for (const kiln_node *node = graph->first; node; node = node->next)
    for (size_t i = 0; i < node->attr_count; i++)
      if (node->attrs[i].kind == KILN_ATTR_GRAPH) KILN_TRY(copy_in(c, node->attrs[i].graph));
  return NULL;
}

static kiln_status *copy_all(void *argument) {
  copying *c = argument;
  for (const kiln_graph *graph = c->graphs; graph; graph = graph->next) KILN_TRY(copy_in(c, graph));
  return NULL;
}

kiln_status *kiln_copy_tables(const kiln_archive *snapshot, kiln_graph *graphs) {
  return kiln_arena_guard(graphs->arena, copy_all, &(copying){snapshot, graphs, {graphs->arena}});
}
