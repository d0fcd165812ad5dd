/* Embeddings: the lookups of many tables, written side by side. */
#include <string.h>

#include "kernels/sparse.h"
#include "ops/batch.h"
#include "ops/origin.h"
#include "ops/registry.h"
#include "ops/sparse/rule.h"
#include "ops/step.h"

enum { IDS, FIRST_TABLE };

static kiln_status *infer_embeddings(const kiln_infer *infer) {
  const kiln_fact *ids = infer->in[IDS];
  KILN_TRY(kiln_check_integers(ids, "ids", 2));
  size_t tables;
  const int64_t *fields = kiln_attr_ints(infer->node, "fields", &tables);
  if (tables != (size_t)infer->node->input_count - FIRST_TABLE)
    return kiln_invalid("'fields' has %zu items; expected one for each table", tables);
  const kiln_type type = infer->in[FIRST_TABLE]->type;
  kiln_dim total = kiln_dim_of(0), columns = kiln_dim_of(0);
  for (size_t i = 0; i < tables; i++) {
    const kiln_fact *table = infer->in[FIRST_TABLE + i];
    KILN_TRY(kiln_check_same_type(table, "table", type));
    if (table->shape.rank != 2 || fields[i] < 1)
      return kiln_invalid("table %zu has shape %s and %" PRId64
                          " fields; expected a matrix and at least 1",
                          i, kiln_shape_label(&table->shape).text, fields[i]);
    const kiln_dim count = kiln_dim_of(fields[i]);
    total = kiln_dim_add(infer->symbols, total, count);
    columns = kiln_dim_add(infer->symbols, columns,
                           kiln_dim_mul(infer->symbols, count, table->shape.dims[1]));
  }
  if (kiln_dim_conflict(total, ids->shape.dims[1]))
    return kiln_invalid("'ids' has shape %s; expected %" PRId64 " columns",
                        kiln_shape_label(&ids->shape).text, total.value);
  infer->out[0] = (kiln_fact){type, {2, {ids->shape.dims[0], columns}}};
  return NULL;
}

static bool wraps(const kiln_node *node) { return kiln_attr_int(node, "wraps", 1); }

static kiln_status *out_of_range(const kiln_node *node, int64_t id, size_t column, size_t rows) {
  kiln_status *status =
      kiln_invalid("index %" PRId64 " is out of range for a table of %zu rows", id, rows);
  return kiln_blame_origin(status, node, IDS, (int64_t)column);
}

static kiln_field field_of(const kiln_view *table) {
  return (kiln_field){table->data, (size_t)table->shape[0],
                      (size_t)table->shape[1] * kiln_type_size(table->type)};
}

static kiln_status *reference(const kiln_call *call) {
  size_t tables;
  const int64_t *fields = kiln_attr_ints(call->node, "fields", &tables), *id = call->in[IDS].data;
  char *to = call->out[0].data;
  for (int64_t row = 0; row < call->out[0].shape[0]; row++) {
    for (size_t i = 0, column = 0; i < tables; i++) {
      const kiln_field field = field_of(&call->in[FIRST_TABLE + i]);
      for (int64_t k = 0; k < fields[i]; k++, column++, id++, to += field.row_bytes) {
        const int64_t at = *id < 0 && wraps(call->node) ? *id + (int64_t)field.rows : *id;
        if ((uint64_t)at >= field.rows) return out_of_range(call->node, *id, column, field.rows);
        memcpy(to, field.table + (size_t)at * field.row_bytes, field.row_bytes);
      }
    }
  }
  return NULL;
}

static kiln_status *embeddings_tile(const kiln_tile *tile) {
  const kiln_view *ids = &tile->call->in[IDS], *out = &tile->call->out[0];
  kiln_embedding job = *(const kiln_embedding *)tile->params;
  job.ids = ids->data;
  job.id_pitch = ids->pitch;
  job.out = out->data;
  job.out_stride = out->pitch * kiln_type_size(out->type);
  const int64_t *bad =
      tile->kernels->sparse->embed(&job, kiln_tile_range(tile, kiln_view_rows(out)));
  if (!bad) return NULL;
  const size_t column = (size_t)(bad - job.ids) % job.id_pitch;
  return out_of_range(tile->call->node, *bad, column, job.fields[column].rows);
}

static kiln_status *plan(const kiln_planning *planning, kiln_step *step) {
  const kiln_call *call = &planning->call;
  size_t tables, count = 0;
  const int64_t *counts = kiln_attr_ints(call->node, "fields", &tables);
  kiln_field *fields = KILN_NEW(planning->arena, kiln_field, kiln_view_columns(&call->in[IDS]));
  size_t row_bytes = field_of(&call->in[FIRST_TABLE]).row_bytes;
  for (size_t i = 0; i < tables; i++) {
    if (!kiln_value_is_constant(call->node->inputs[FIRST_TABLE + i])) {
      step->reason = "a table is not constant";
      return NULL;
    }
    const kiln_field field = field_of(&call->in[FIRST_TABLE + i]);
    for (int64_t k = 0; k < counts[i]; k++) fields[count++] = field;
    if (field.row_bytes != row_bytes) row_bytes = 0;
  }
  const kiln_embedding job = {fields, count, row_bytes, wraps(call->node)};
  const size_t rows = kiln_view_rows(&call->out[0]);
  const double ns = 5.0 * (double)(rows * count) + 0.05 * (double)kiln_view_bytes(&call->out[0]);
  step->kernel = "embeddings";
  step->params = kiln_arena_copy(planning->arena, &job, sizeof job);
  step->phases[0] = (kiln_phase){embeddings_tile, kiln_tile_count(planning, rows, ns)};
  step->pitched_inputs = KILN_INPUT(IDS);
  step->pitched_outputs = true;
  return NULL;
}

const kiln_op kiln_op_embeddings = {
    .name = "Embeddings",
    .min_inputs = 2,
    .max_inputs = KILN_VARIADIC,
    .flags = KILN_OP_INTERNAL,
    .attrs = KILN_ATTRS({"fields", KILN_ATTR_INTS}, {"wraps", KILN_ATTR_INT}),
    .infer = infer_embeddings,
    .reference = reference,
    .plan = plan,
    .batch = kiln_batch_images,
};
