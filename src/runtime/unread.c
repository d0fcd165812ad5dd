#include "runtime/unread.h"

#include <stdlib.h>

#include "base/pages.h"
#include "ops/view.h"

typedef struct census {
  const kiln_buffer *file;
  uintptr_t first_page;
  bool *is_read; /* per huge page */
} census;

static void mark_graph(const census *c, const kiln_graph *graph) {
  for (size_t id = 0; id < graph->value_count; id++) {
    const kiln_value *value = graph->values[id];
    if (value->buffer != c->file) continue;
    const kiln_view view = kiln_view_of(&value->fact);
    const uintptr_t begin = (uintptr_t)view.data, end = begin + kiln_view_bytes(&view);
    for (uintptr_t page = begin / KILN_HUGE_PAGE; page * KILN_HUGE_PAGE < end; page++)
      c->is_read[page - c->first_page] = true;
  }
  for (const kiln_node *node = graph->first; node; node = node->next)
    for (size_t i = 0; i < node->attr_count; i++)
      if (node->attrs[i].kind == KILN_ATTR_GRAPH) mark_graph(c, node->attrs[i].graph);
}

void kiln_discard_unread(kiln_buffer *file, const kiln_graph *graphs) {
  char *data = kiln_buffer_data(file);
  const size_t bytes = kiln_buffer_size(file), lead = (uintptr_t)data % KILN_HUGE_PAGE;
  const size_t whole_pages = (lead + bytes) / KILN_HUGE_PAGE;
  if (whole_pages < 2) return;
  const census c = {file, (uintptr_t)data / KILN_HUGE_PAGE, calloc(whole_pages + 1, sizeof(bool))};
  if (!c.is_read) return;
  for (; graphs; graphs = graphs->next) mark_graph(&c, graphs);
  for (size_t page = 1; page < whole_pages; page++)
    if (!c.is_read[page]) kiln_pages_discard(data + page * KILN_HUGE_PAGE - lead, KILN_HUGE_PAGE);
  free(c.is_read);
}
