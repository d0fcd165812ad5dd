/* Lookup tables. The restore op and the init op fill them, and the signatures only read them. */
#include <inttypes.h>

#include "formats/tensor_proto.h"
#include "import/tensorflow/ragged.h"
#include "import/tensorflow/text.h"

#define TABLE "table"

typedef struct table {
  kiln_type key_type, value_type;
  int64_t width;   /* of a value that is a list; -1 for a scalar */
  bool is_mutable; /* and so may be left empty */
  bool has_spare_keys;
  const kiln_value *keys, *values; /* constants; NULL until it is filled */
} table;

static void lower_table(kiln_lowering *op) {
  kiln_tf_resource *resource = kiln_tf_resource_open(op, TABLE);
  op->node.outputs[0] = &resource->handle;
  if (resource->state) return;
  const tf_value *shape = kiln_tf_attr_of_kind(op, "value_shape", KILN__TF__VALUE__KIND_SHAPE);
  int64_t dims[KILN_MAX_RANK];
  int rank = 0;
  if (shape) kiln_failed(op, kiln_tensor_proto_shape(shape->shape, dims, &rank));
  if (rank != 0 && (rank != 1 || dims[0] < 1))
    kiln_failed(op, kiln_unsupported("a table's values must be scalars, or lists of one length"));
  const table made = {kiln_tf_type(op, "key_dtype", KILN_UNDEFINED),
                      kiln_tf_type(op, "value_dtype", KILN_UNDEFINED), rank == 1 ? dims[0] : -1,
                      strstr(op->type, "Mutable"), op->node.input_count > 0};
  if (!op->status) resource->state = kiln_arena_copy(op->import->scratch, &made, sizeof made);
}

/* NULL after a failure. */
static table *table_of(kiln_lowering *op) {
  const kiln_tf_resource *resource = kiln_tf_resource_of(op, op->node.inputs[0], TABLE);
  if (resource && !resource->state)
    kiln_failed(op, kiln_invalid("table '%s' could not be made", resource->name));
  return resource && !op->status ? resource->state : NULL;
}

/* ---- Filling ---- */

static size_t element_count(const kiln_value *constant) {
  const kiln_view view = kiln_view_of(&constant->fact);
  return kiln_view_count(&view);
}

static void fill(kiln_lowering *op, table *t, kiln_value *keys, kiln_value *values) {
  keys = kiln_tf_constant(op, keys, "the keys");
  values = kiln_tf_constant(op, values, "the values");
  if (op->status) return;
  const size_t width = (size_t)KILN_MAX(t->width, 1);
  if (keys->fact.type != t->key_type || values->fact.type != t->value_type ||
      element_count(values) % width || element_count(values) / width != element_count(keys)) {
    kiln_failed(
        op, kiln_invalid("the keys, %s %s, and the values, %s %s, do not fit the table",
                         kiln_type_name(keys->fact.type), kiln_shape_label(&keys->fact.shape).text,
                         kiln_type_name(values->fact.type),
                         kiln_shape_label(&values->fact.shape).text));
    return;
  }
  t->keys = keys;
  t->values = values;
}

static void lower_import(kiln_lowering *op) {
  table *t = table_of(op);
  if (t) fill(op, t, kiln_tf_read(op, op->node.inputs[1]), kiln_tf_read(op, op->node.inputs[2]));
}

enum { WHOLE_LINE = -2, LINE_NUMBER = -1 };

typedef struct lines {
  ProtobufCBinaryData *items;
  size_t count;
} lines;

/* Up to `most`, without their line ends. */
static lines split_lines(kiln_lowering *op, const kiln_buffer *file, size_t most) {
  lines found = {0};
  uint8_t *at = kiln_buffer_data(file), *end = at + kiln_buffer_size(file);
  while (at < end && found.count < most && !op->status) {
    uint8_t *newline = memchr(at, '\n', (size_t)(end - at));
    ProtobufCBinaryData line = {(size_t)((newline ? newline : end) - at), at};
    while (line.len && at[line.len - 1] == '\r') line.len--;
    if (!line.len) kiln_failed(op, kiln_invalid("line %zu of the file is empty", found.count + 1));
    KILN_APPEND(op->import->scratch, found.items, found.count, line);
    at = newline ? newline + 1 : end;
  }
  return found;
}

static bool find_column(ProtobufCBinaryData *line, char delimiter, int64_t column) {
  for (;; column--) {
    const uint8_t *next = memchr(line->data, delimiter, line->len);
    const size_t size = next ? (size_t)(next - line->data) : line->len;
    if (column == 0) line->len = size;
    if (column == 0 || !next) return column == 0;
    *line = (ProtobufCBinaryData){line->len - size - 1, line->data + size + 1};
  }
}

static kiln_value *read_column(kiln_lowering *op, lines file, const char *attr, kiln_type type) {
  const int64_t column = kiln_tf_int(op, attr, WHOLE_LINE);
  const char delimiter = *kiln_tf_string(op, "delimiter", "\t");
  ProtobufCBinaryData *cells = KILN_NEW(op->import->scratch, ProtobufCBinaryData, file.count);
  for (size_t i = 0; i < file.count && column != LINE_NUMBER && !op->status; i++) {
    cells[i] = file.items[i];
    if (column != WHOLE_LINE && !find_column(&cells[i], delimiter, column))
      kiln_failed(op, kiln_invalid("line %zu of the file has no column %" PRId64, i + 1, column));
  }
  kiln_value *items = column == LINE_NUMBER ? kiln_build_count_up(op, INTS(op, (int64_t)file.count))
                                            : kiln_tf_strings(op, cells, file.count);
  const int64_t offset = kiln_tf_int(op, "offset", 0);
  if (offset && kiln_type_is_integer(type))
    items = BUILD(op, "Add", kiln_tf_wide(op, items), INTS(op, offset));
  return kiln_build_cast(op, items, type);
}

static void lower_from_file(kiln_lowering *op) {
  table *t = table_of(op);
  const kiln_buffer *file = kiln_tf_read_asset(op, kiln_tf_read(op, op->node.inputs[1]));
  const int64_t size = kiln_tf_int(op, "vocab_size", -1);
  if (!t || !file) return;
  const lines found = split_lines(op, file, size < 0 ? SIZE_MAX : (size_t)size);
  if (size >= 0 && found.count != (size_t)size)
    kiln_failed(op, kiln_invalid("the file has %zu lines; expected %" PRId64, found.count, size));
  fill(op, t, read_column(op, found, "key_index", t->key_type),
       read_column(op, found, "value_index", t->value_type));
}

/* ---- Reading ---- */

typedef struct contents {
  kiln_value *keys, *values;
  int64_t count;
} contents;

static kiln_value *empty_list(kiln_lowering *op, kiln_type type) {
  kiln_value *list = &op->placeholder;
  void *data;
  kiln_failed(op, kiln_graph_new_constant(op->graph, type, &(kiln_shape){1}, &list, &data));
  return op->status ? &op->placeholder : list;
}

static contents contents_of(kiln_lowering *op, const table *t) {
  if (!t->keys && !t->is_mutable)
    kiln_failed(op, kiln_invalid("table '%s' is never initialised: save the model with its "
                                 "tables' initialiser as the main op",
                                 op->node.inputs[0]->name));
  contents c = t->keys ? (contents){kiln_tf_adopt(op, t->keys), kiln_tf_adopt(op, t->values),
                                    (int64_t)element_count(t->keys)}
                       : (contents){empty_list(op, t->key_type), empty_list(op, t->value_type)};
  c.keys = kiln_tf_flat(op, c.keys);
  c.values = t->width < 0 ? kiln_tf_flat(op, c.values)
                          : BUILD(op, "Reshape", c.values, INTS(op, c.count, t->width));
  return c;
}

static void lower_find(kiln_lowering *op) {
  const table *t = table_of(op);
  if (!t) return;
  const contents c = contents_of(op, t);
  kiln_value *x = kiln_tf_read(op, op->node.inputs[1]);
  kiln_value *fallback = kiln_tf_read(op, op->node.inputs[2]);
  if (t->width < 0 && fallback->fact.shape.rank == 0) {
    op->node.outputs[0] = BUILD(op, "Lookup", x, c.keys, c.values, fallback);
    return;
  }
  kiln_value *places = BUILD(op, "Lookup", x, c.keys);
  kiln_value *missing = BUILD(op, "Less", places, kiln_build_scalar_like(op, places, 0));
  if (t->width >= 0) missing = BUILD(op, "Unsqueeze", missing, INTS(op, -1));
  /* A missing key's place is -1, which picks the last value. */
  kiln_value *found = c.count ? BUILD(op, "Gather", c.values, places) : fallback;
  op->node.outputs[0] = BUILD(op, "Where", missing, fallback, found);
}

static void lower_size(kiln_lowering *op) {
  const table *t = table_of(op);
  if (t && t->has_spare_keys)
    kiln_failed(op, kiln_unsupported("the size of a dense hash table is not supported"));
  if (t)
    op->node.outputs[0] =
        kiln_graph_add_scalar(op->graph, KILN_INT64, (double)contents_of(op, t).count);
}

#define SHARING "container shared_name use_node_name_sharing"
#define MAKES(name, inputs, attrs) \
  { (name), (inputs), (inputs), lower_table, "", SHARING attrs }
#define FILLS(name, inputs, lower, attrs)                             \
  {                                                                   \
    (name), (inputs), (inputs), (lower), "", (attrs), NULL,           \
        KILN_TF_TAKES_RESOURCES | KILN_TF_WRITES | KILN_TF_NO_OUTPUTS \
  }
#define READS(name, inputs, lower, runs_as) \
  { (name), (inputs), (inputs), (lower), (runs_as), .flags = KILN_TF_TAKES_RESOURCES }
#define FILE_ATTRS "key_index value_index vocab_size delimiter offset"

const kiln_tf_operator kiln_tf_table_operators[] = {
    MAKES("HashTable", 0, ""),
    MAKES("HashTableV2", 0, ""),
    MAKES("MutableDenseHashTableV2", 2, " value_shape initial_num_buckets max_load_factor"),
    MAKES("MutableHashTableOfTensorsV2", 0, " value_shape"),
    MAKES("MutableHashTableV2", 0, ""),
    FILLS("InitializeTable", 3, lower_import, NULL),
    FILLS("InitializeTableFromTextFile", 2, lower_from_file, FILE_ATTRS),
    FILLS("InitializeTableFromTextFileV2", 2, lower_from_file, FILE_ATTRS),
    FILLS("InitializeTableV2", 3, lower_import, NULL),
    FILLS("LookupTableImport", 3, lower_import, NULL),
    FILLS("LookupTableImportV2", 3, lower_import, NULL),
    READS("LookupTableFind", 3, lower_find, "Lookup"),
    READS("LookupTableFindV2", 3, lower_find, "Lookup"),
    READS("LookupTableSize", 1, lower_size, ""),
    READS("LookupTableSizeV2", 1, lower_size, ""),
    {0},
};
