/* The format asks for sorted nodes, but graph editors often append theirs at the end. */
#include "import/onnx/import.h"

typedef struct vertex {
  onnx_node *node;
  struct vertex **needs;
  size_t need_count, next_need;
  struct vertex *waiting; /* the vertex below this one on the search's stack */
  enum { UNSEEN, OPEN, PLACED } state;
} vertex;

static void add_need(const kiln_map *producers, vertex *reader, const char *name) {
  vertex *producer = kiln_name_get(producers, name);
  if (producer && producer != reader)
    KILN_APPEND(producers->arena, reader->needs, reader->need_count, producer);
}

/* A node also needs all that its branches read. */
static void add_needs(const kiln_map *producers, vertex *reader, const onnx_node *node) {
  for (size_t i = 0; i < node->n_input; i++) add_need(producers, reader, node->input[i]);
  for (size_t a = 0; a < node->n_attribute; a++) {
    const onnx_graph *branch = node->attribute[a]->g;
    for (size_t i = 0; branch && i < branch->n_node; i++)
      add_needs(producers, reader, branch->node[i]);
    for (size_t i = 0; branch && i < branch->n_output; i++)
      add_need(producers, reader, branch->output[i]->name);
  }
}

kiln_status *kiln_onnx_sort(kiln_arena *scratch, onnx_node **nodes, size_t count) {
  vertex *vertices = KILN_NEW(scratch, vertex, count);
  kiln_map producers = {.arena = scratch};
  for (size_t n = 0; n < count; n++) {
    vertices[n].node = nodes[n];
    for (size_t i = 0; i < nodes[n]->n_output; i++)
      if (*nodes[n]->output[i]) kiln_name_put(&producers, nodes[n]->output[i], &vertices[n]);
  }
  for (size_t n = 0; n < count; n++) add_needs(&producers, &vertices[n], nodes[n]);

  size_t placed = 0;
  for (size_t n = 0; n < count; n++) {
    for (vertex *top = &vertices[n]; top && top->state != PLACED;) {
      top->state = OPEN;
      if (top->next_need == top->need_count) {
        top->state = PLACED;
        nodes[placed++] = top->node;
        top = top->waiting;
        continue;
      }
      vertex *need = top->needs[top->next_need++];
      if (need->state == OPEN)
        return kiln_invalid("the graph has a cycle through '%s' (%s)", need->node->output[0],
                            need->node->op_type);
      if (need->state == UNSEEN) {
        need->waiting = top;
        top = need;
      }
    }
  }
  return NULL;
}
