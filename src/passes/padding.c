/* Runs the nodes that padding_proof.c allows on packed tokens. The packed length is a size that
 * data decides, so each run's plan is for the rows that it really has, whatever the operators are.
 */
#include "passes/padding.h"

#include "kernels/attention.h"
#include "passes/emit.h"
#include "passes/passes.h"

enum { QUERIES, KEYS, VALUES, MASK, SPANS };

/* ---- What to pack, and what then decides which tokens are live ---- */

typedef struct readings {
  kiln_reading *items;
  size_t count;
} readings;

typedef struct packing {
  kiln_rewriter rw;
  kiln_padding padding;
  /* By the id of a value that the proof saw. */
  bool *is_packed;
  kiln_value **twins; /* packed if that is not, and the other way round */

  readings own_masks, others;
  int64_t *read;
  size_t read_count;
  float gap;
  kiln_value *sizes, *spans, *first_packed;
} packing;

static void add_reading(packing *p, readings *list, kiln_reading reading, const kiln_node *reader) {
  if (reader->op == &kiln_op_attention)
    p->gap = KILN_MAX(p->gap, kiln_attr_float(reader, "mask_gap", KILN_WIDE_MASK_GAP));
  for (const kiln_reading *r = list->items; r && r < list->items + list->count; r++)
    if (r->by == reading.by && r->kind == reading.kind && r->rank == reading.rank &&
        r->axis == reading.axis)
      return;
  KILN_APPEND(p->rw.graph->arena, list->items, list->count, reading);
}

static void note_readers(packing *p, const kiln_value *x) {
  for (const kiln_use *use = x->uses; use; use = use->next) {
    const kiln_reading reading = kiln_reading_of(&p->padding, use);
    if (reading.by) add_reading(p, &p->others, reading, use->node);
    if (reading.kind != KILN_READS_CUT) continue;
    kiln_arena *arena = p->rw.graph->arena;
    KILN_APPEND(arena, p->read, p->read_count, reading.cut.start);
    KILN_APPEND(arena, p->read, p->read_count, reading.cut.start + reading.cut.length - 1);
  }
}

/* Packing starts at a product: ahead of that, it would save less than it costs. */
static bool choose_nodes(packing *p) {
  bool any = false;
  for (const kiln_node *node = p->rw.graph->first; node; node = node->next) {
    bool pays = kiln_is_projection(node);
    for (int i = 0; i < node->input_count; i++)
      pays = pays || (node->inputs[i] && p->is_packed[node->inputs[i]->id]);
    if (!pays || !kiln_may_pack(&p->padding, node)) continue;
    any = true;
    if (node->op == &kiln_op_attention)
      add_reading(p, &p->own_masks, (kiln_reading){KILN_READS_VISIBLE, node->inputs[MASK]}, node);
    for (int i = 0; i < node->output_count; i++) {
      p->is_packed[node->outputs[i]->id] = true;
      note_readers(p, node->outputs[i]);
    }
  }
  return any;
}

/* ---- Rewriting ---- */

/* Unlike kiln_begin's, these nodes stand for none of the file's. */
static kiln_node *add_node(packing *p, const kiln_op *op, kiln_value *const *inputs, int count) {
  return kiln_graph_add_node(p->rw.graph, p->rw.node, op, "padding", inputs, count, 1);
}

/* As float32 [batch, length]. */
static kiln_value *emit_weights(kiln_rewriter *rw, kiln_reading reading) {
  kiln_value *x = reading.by;
  const kiln_shape full = kiln_shape_padded(kiln_shape_in(x), reading.rank);
  x = kiln_emit_reshape(rw, x, &(kiln_shape){2, {full.dims[0], full.dims[reading.axis]}});
  if (reading.kind == KILN_READS_UNLESS) x = KILN_EMIT(rw, &kiln_op_not, x);
  if (kiln_is_f32(x)) return x;
  kiln_node *cast = KILN_BEGIN(rw, &kiln_op_cast, x);
  kiln_attr_set_int(cast, "to", KILN_FLOAT32);
  return kiln_finish(rw, cast);
}

static void emit_spans(packing *p) {
  const kiln_graph *graph = p->rw.graph;
  kiln_value **inputs = KILN_NEW(graph->arena, kiln_value *,
                                 1 + p->own_masks.count + p->others.count + graph->output_count);
  int count = 0;
  inputs[count++] = p->sizes = kiln_emit_dims(&p->rw, KILN_INT64, p->padding.sizes, 2, false);
  for (size_t i = 0; i < p->own_masks.count; i++) inputs[count++] = p->own_masks.items[i].by;
  for (size_t i = 0; i < p->others.count; i++) {
    const kiln_reading reading = p->others.items[i];
    inputs[count++] =
        reading.kind == KILN_READS_VISIBLE ? reading.by : emit_weights(&p->rw, reading);
  }
  for (size_t port = 0; port < graph->output_count; port++) {
    if (!p->is_packed[graph->outputs[port].value->id]) continue;
    kiln_node *wanted = add_node(p, &kiln_op_is_wanted, NULL, 0);
    kiln_attr_set_int(wanted, "port", (int64_t)port);
    inputs[count++] = kiln_finish(&p->rw, wanted);
  }
  kiln_node *live = add_node(p, &kiln_op_live_tokens, inputs, count);
  kiln_attr_set_int(live, "own_masks", (int64_t)p->own_masks.count);
  kiln_attr_set_ints(live, "read", p->read, p->read_count);
  kiln_attr_set_float(live, "mask_gap", p->gap);
  p->spans = kiln_finish(&p->rw, live);
}

/* Moves what is known early ahead of the rest, and returns the first of those. */
static kiln_node *put_early_nodes_first(const packing *p) {
  kiln_node *first_late = NULL;
  for (kiln_node *node = p->rw.graph->first, *next; node; node = next) {
    next = node->next;
    if (p->padding.stages[node->outputs[0]->id] != KILN_STAGE_LATE) {
      if (first_late) kiln_node_move(node, first_late);
    } else if (!first_late) {
      first_late = node;
    }
  }
  return first_late;
}

/* `x`, packed for a node whose output has this rank. */
static kiln_value *packed(packing *p, kiln_value *x, int rank) {
  kiln_value **twin = &p->twins[x->id];
  if (*twin && kiln_rank(*twin) == rank) return *twin;
  const kiln_shape shape = kiln_shape_padded(kiln_shape_in(x), rank);
  kiln_value *inputs[] = {kiln_emit_reshape(&p->rw, x, &shape), p->spans, p->first_packed};
  *twin = kiln_finish(&p->rw, add_node(p, &kiln_op_pack_tokens, inputs, p->first_packed ? 3 : 2));
  if (!p->first_packed) p->first_packed = *twin;
  return *twin;
}

static kiln_value *unpacked(packing *p, kiln_value *x) {
  if (!x || !p->is_packed[x->id]) return x;
  if (!p->twins[x->id])
    p->twins[x->id] = kiln_finish(
        &p->rw, add_node(p, &kiln_op_unpack_tokens, (kiln_value *[]){x, p->spans, p->sizes}, 3));
  return p->twins[x->id];
}

static void keep_leading_sizes(kiln_node *reshape) {
  const kiln_value *y = reshape->outputs[0];
  int64_t sizes[KILN_MAX_RANK] = {0};
  for (int axis = 2; axis < kiln_rank(y); axis++) sizes[axis] = kiln_size(y, axis).value;
  kiln_node_set_input(reshape, 1, kiln_graph_add_ints(reshape->graph, sizes, (size_t)kiln_rank(y)));
  kiln_attr_remove(reshape, "allowzero");
}

static void pack_node(packing *p, kiln_node *node) {
  const int rank = kiln_rank(node->outputs[0]);
  for (int i = 0; i < node->input_count; i++) {
    kiln_value *x = node->inputs[i];
    if (!x || p->is_packed[x->id] || !kiln_varies_with_token(&p->padding, node, i)) continue;
    kiln_node_set_input(node, i, packed(p, x, kiln_broadcasts(node) ? rank : kiln_rank(x)));
  }
  if (node->op == &kiln_op_reshape) keep_leading_sizes(node);
  if (node->op == &kiln_op_attention) {
    kiln_node_set_input(node, SPANS, p->spans);
    kiln_attr_set_int(node, "packed_queries", 1);
  }
  kiln_finish(&p->rw, node);
}

/* Attention can take packed keys and values for queries that are not. */
static void unpack_inputs(packing *p, kiln_node *node) {
  if (node->op == &kiln_op_attention && p->is_packed[node->inputs[KEYS]->id] &&
      p->is_packed[node->inputs[VALUES]->id]) {
    kiln_node_set_input(node, SPANS, p->spans);
    return;
  }
  for (int i = 0; i < node->input_count; i++)
    kiln_node_set_input(node, i, unpacked(p, node->inputs[i]));
}

/* The pooling that reads such an output has unpacked it. */
static void unpack_outputs(const packing *p, size_t known_values) {
  kiln_graph *graph = p->rw.graph;
  for (size_t port = 0; port < graph->output_count; port++) {
    kiln_value *x = graph->outputs[port].value;
    if (x->id >= known_values || !p->is_packed[x->id]) continue;
    kiln_value_replace(graph, x, p->twins[x->id]);
    kiln_node_set_input(p->twins[x->id]->producer, 0, x);
  }
}

kiln_status *kiln_skip_padding(kiln_graph *graph) {
  packing p = {.rw.graph = graph};
  if (!kiln_find_padding(graph, &p.padding)) return NULL;
  const size_t known_values = graph->value_count;
  p.is_packed = KILN_NEW(graph->arena, bool, known_values);
  p.twins = KILN_NEW(graph->arena, kiln_value *, known_values);
  if (!choose_nodes(&p) || !(p.own_masks.count + p.others.count)) return NULL;

  p.rw.node = put_early_nodes_first(&p);
  emit_spans(&p);
  for (; p.rw.node && !p.rw.status; p.rw.node = p.rw.node->next)
    (p.is_packed[p.rw.node->outputs[0]->id] ? pack_node : unpack_inputs)(&p, p.rw.node);
  KILN_TRY_IN(p.rw.status, "pass 'padding'");
  unpack_outputs(&p, known_values);
  kiln_graph_prune(graph);
  KILN_TRY_IN(kiln_graph_verify(graph), "after pass 'padding'");
  return NULL;
}
