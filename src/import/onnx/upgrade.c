/* How operators changed between opsets. A change that only added an attribute, an input or a type
 * needs nothing here. */
#include <limits.h>
#include <math.h>

#include "import/onnx/node.h"

const char *kiln_onnx_current_name(const char *type) {
  if (kiln_is(type, "Upsample")) return "Resize";
  return kiln_is(type, "Scatter") ? "ScatterElements" : type;
}

static void set_input(kiln_node *node, int index, kiln_value *value) {
  node->inputs[index] = value;
  node->input_count = KILN_MAX(node->input_count, index + 1);
}

/* An attribute of the wrong kind stays, for the operator's own check to refuse. */
static void move_to_input(kiln_lowering *op, const char *name, kiln_attr_kind kind, int index) {
  const kiln_attr *attr = kiln_attr_find(&op->node, name);
  if (!attr || attr->kind != kind) return;
  kiln_value *value;
  switch (kind) {
    case KILN_ATTR_INT:
      value = INTS(op, attr->integer);
      break;
    case KILN_ATTR_INTS:
      value = kiln_graph_add_ints(op->graph, attr->ints, attr->count);
      break;
    case KILN_ATTR_FLOATS:
      value = kiln_build_floats(op, attr->floats, attr->count);
      break;
    default:
      value = kiln_build_scalar_like(op, op->node.inputs[0], attr->real);
  }
  set_input(&op->node, index, value);
  kiln_attr_remove(&op->node, name);
}

static void move_axes(kiln_lowering *op) { move_to_input(op, "axes", KILN_ATTR_INTS, 1); }
static void broadcast_mask(kiln_lowering *op) {
  kiln_attr_set_int(&op->node, "mask_broadcasts", 1);
}
static void move_k(kiln_lowering *op) { move_to_input(op, "k", KILN_ATTR_INT, 1); }

static void upgrade_clip(kiln_lowering *op) {
  move_to_input(op, "min", KILN_ATTR_FLOAT, 1);
  move_to_input(op, "max", KILN_ATTR_FLOAT, 2);
}

static void upgrade_pad(kiln_lowering *op) {
  move_to_input(op, "pads", KILN_ATTR_INTS, 1);
  move_to_input(op, "value", KILN_ATTR_FLOAT, 2);
}

static void upgrade_slice(kiln_lowering *op) {
  move_to_input(op, "starts", KILN_ATTR_INTS, 1);
  move_to_input(op, "ends", KILN_ATTR_INTS, 2);
  move_to_input(op, "axes", KILN_ATTR_INTS, 3);
}

static void upgrade_split(kiln_lowering *op) {
  move_to_input(op, "split", KILN_ATTR_INTS, 1);
  if (!op->node.inputs[1]) kiln_attr_set_int(&op->node, "num_outputs", op->node.output_count);
}

/* These once worked on all the axes from `axis` on, taken as one. */
static void upgrade_softmax(kiln_lowering *op) {
  kiln_node *node = &op->node;
  kiln_value *x = node->inputs[0];
  const kiln_shape *shape = &x->fact.shape;
  if (!kiln_attr_find(node, "axis")) kiln_attr_set_int(node, "axis", 1);
  const int64_t axis = kiln_attr_int(node, "axis", -1);
  bool one_axis = axis == -1;
  if (shape->rank != KILN_UNKNOWN_RANK) {
    int first;
    if (kiln_failed(op, kiln_resolve_axis(axis, shape->rank, &first))) return;
    one_axis =
        kiln_dim_is(kiln_shape_product(op->graph->symbols, shape, first + 1, shape->rank), 1);
  }
  if (one_axis) return;
  node->inputs[0] = BUILD_WITH(op, "Flatten", INT_ATTR("axis", axis), x);
  kiln_attr_set_int(node, "axis", -1);
  kiln_build_as_is(op, op->type);
  node->outputs[0] = RESHAPE(op, node->outputs[0], BUILD(op, "Shape", x));
}

static void rename_mode(kiln_lowering *op) {
  const char *mode = kiln_attr_string(&op->node, "mode", "");
  if (kiln_is(mode, "bilinear")) kiln_attr_set_string(&op->node, "mode", "linear");
  if (kiln_is(mode, "bicubic")) kiln_attr_set_string(&op->node, "mode", "cubic");
}

static void upgrade_upsample(kiln_lowering *op) {
  kiln_node *node = &op->node;
  move_to_input(op, "scales", KILN_ATTR_FLOATS, 1);
  set_input(node, 2, node->inputs[1]);
  node->inputs[1] = NULL;
  rename_mode(op);
  kiln_attr_set_string(node, "coordinate_transformation_mode", "asymmetric");
  kiln_attr_set_string(node, "nearest_mode", "floor");
}

static bool may_shrink(const kiln_value *scales) {
  if (!kiln_value_is_constant(scales)) return true;
  const kiln_view view = kiln_view_of(&scales->fact);
  for (size_t i = 0; i < kiln_view_count(&view); i++)
    if (kiln_load_real(view.type, view.data, i) < 1) return true;
  return false;
}

/* Opset 10 leaves the rounding open. ONNX Runtime rounds up on the axes that shrink. */
static void upgrade_resize(kiln_lowering *op) {
  kiln_node *node = &op->node;
  upgrade_upsample(op);
  kiln_value *scales = node->inputs[2];
  if (!scales || !kiln_is(kiln_attr_string(node, "mode", "nearest"), "nearest") ||
      !may_shrink(scales))
    return;
  kiln_value *one = kiln_build_scalar_like(op, scales, 1);
  node->inputs[2] = BUILD(op, "Min", scales, one);
  kiln_attr_set_string(node, "nearest_mode", "ceil");
  kiln_build_as_is(op, "Resize");
  node->inputs[0] = node->outputs[0];
  node->inputs[2] = BUILD(op, "Max", scales, one);
  kiln_attr_set_string(node, "nearest_mode", "floor");
  kiln_build_as_is(op, "Resize");
}

/* `roi` and `scales` were required, so exporters pass empty ones, and some still do. */
static void drop_empty_inputs(kiln_lowering *op) {
  for (int i = 1; i < op->node.input_count; i++) {
    const kiln_value *input = op->node.inputs[i];
    if (input && input->fact.shape.rank == 1 && kiln_dim_is(input->fact.shape.dims[0], 0))
      op->node.inputs[i] = NULL;
  }
}

/* Training mode, which timm's NFNet and BiT use even after eval() to standardize their weights. */
static void normalize_by_own_statistics(kiln_lowering *op, float momentum) {
  kiln_node *node = &op->node;
  kiln_value *x = node->inputs[0], *running[] = {node->inputs[3], node->inputs[4]};
  if (!kiln_has_rank(op, x, "X", 2, KILN_MAX_RANK)) return;
  int64_t others[KILN_MAX_RANK];
  for (int i = 0; i < KILN_MAX_RANK; i++) others[i] = i + (i > 0);
  kiln_value *axes = kiln_graph_add_ints(op->graph, others, (size_t)x->fact.shape.rank - 1);
  kiln_value *mean = BUILD(op, "ReduceMean", x, axes), *centred = BUILD(op, "Sub", x, mean);
  kiln_value *own[] = {mean, BUILD(op, "ReduceMean", BUILD(op, "Mul", centred, centred), axes)};
  for (int i = 0; i < 2; i++) own[i] = node->inputs[3 + i] = BUILD(op, "Squeeze", own[i], axes);

  const int outputs = node->output_count;
  node->output_count = 1;
  kiln_build_as_is(op, "BatchNormalization");
  node->output_count = outputs;
  for (int i = 0; i < 2; i++) {
    if (3 + i < outputs) node->outputs[3 + i] = own[i];
    if (1 + i >= outputs) continue;
    kiln_value *now = kiln_build_cast(op, own[i], running[i]->fact.type);
    node->outputs[1 + i] =
        BUILD(op, "Add", BUILD(op, "Mul", running[i], kiln_build_scalar_like(op, now, momentum)),
              BUILD(op, "Mul", now, kiln_build_scalar_like(op, now, 1 - momentum)));
  }
}

static void upgrade_batch_normalization(kiln_lowering *op) {
  kiln_node *node = &op->node;
  const bool training = node->output_count > 1 || kiln_attr_int(node, "training_mode", 0);
  const bool per_channel = kiln_attr_int(node, "spatial", 1) != 0;
  const float momentum = kiln_attr_float(node, "momentum", 0.9F);
  kiln_attr_remove(node, "spatial");
  kiln_attr_remove(node, "momentum");
  kiln_attr_remove(node, "training_mode");
  if (training && (!per_channel || node->output_count > 5))
    kiln_failed(op, kiln_unsupported("training mode needs 'spatial' and at most 5 outputs"));
  else if (training && node->inputs[3] && node->inputs[4])
    normalize_by_own_statistics(op, momentum);
  if (per_channel) return;
  /* Each position of a sample has statistics of its own, so each is a channel. */
  kiln_value *x = node->inputs[0];
  node->inputs[0] = BUILD(op, "Flatten", x);
  for (int i = 1; i < node->input_count; i++)
    node->inputs[i] = RESHAPE(op, node->inputs[i], INTS(op, -1));
  kiln_build_as_is(op, "BatchNormalization");
  node->outputs[0] = RESHAPE(op, node->outputs[0], BUILD(op, "Shape", x));
}

/* The scale and bias were per group, and are now per channel. */
static void upgrade_group_normalization(kiln_lowering *op) {
  kiln_node *node = &op->node;
  kiln_value *groups = INTS(op, kiln_attr_int(node, "num_groups", 1));
  kiln_value *repeats = BUILD(op, "Div", kiln_build_size(op, node->inputs[0], 1), groups);
  for (int i = 1; i < node->input_count; i++) {
    kiln_value *column = RESHAPE(op, node->inputs[i], groups, INTS(op, 1));
    node->inputs[i] = RESHAPE(op, BUILD(op, "Expand", column, repeats), INTS(op, -1));
  }
}

static void upgrade_roi_align(kiln_lowering *op) {
  if (!kiln_attr_find(&op->node, "coordinate_transformation_mode"))
    kiln_attr_set_string(&op->node, "coordinate_transformation_mode", "output_half_pixel");
}

/* The graph's attributes hold no lists of strings. */
static void join_activations(kiln_lowering *op) {
  const kiln_attr *attr = kiln_attr_find(&op->node, "activations");
  if (!attr || attr->kind != KILN_ATTR_TENSOR || attr->tensor->type != KILN_STRING) return;
  enum { MOST_NAMES = 6, LONGEST_NAME = 32 };
  const kiln_view list = kiln_view_of(attr->tensor);
  const kiln_string *names = list.data;
  const char *joined = "";
  for (size_t i = 0; i < KILN_MIN(kiln_view_count(&list), MOST_NAMES); i++)
    joined = kiln_arena_printf(op->import->scratch, "%s%.*s,", joined,
                               (int)KILN_MIN(names[i].size, LONGEST_NAME), names[i].data);
  kiln_attr_set_string(&op->node, "activations", joined);
}

static void upgrade_dft(kiln_lowering *op) {
  if (!kiln_attr_find(&op->node, "axis")) kiln_attr_set_int(&op->node, "axis", 1);
  move_to_input(op, "axis", KILN_ATTR_INT, 2);
}

static void set_default_float(kiln_lowering *op, const char *name, float value) {
  if (!kiln_attr_find(&op->node, name)) kiln_attr_set_float(&op->node, name, value);
}

static void upgrade_hamming(kiln_lowering *op) {
  set_default_float(op, "alpha", 25.0f / 46);
  set_default_float(op, "beta", 21.0f / 46);
}

static void check_cast(kiln_lowering *op) {
  kiln_type type;
  kiln_failed(op, kiln_onnx_type(kiln_attr_int(&op->node, "to", 0), &type));
}

/* ---- Before opset 7 ---- */

/* Input 1 used to line up with input 0 from `axis` on, and not at the end. */
static void align_operand(kiln_lowering *op, int64_t axis) {
  kiln_value *a = op->node.inputs[0], **b = &op->node.inputs[1];
  int first;
  if (!*b || !kiln_has_rank(op, a, "A", 0, KILN_MAX_RANK) ||
      !kiln_has_rank(op, *b, "B", 0, a->fact.shape.rank) || (*b)->fact.shape.rank == 0 ||
      kiln_failed(op, kiln_resolve_axis(axis, a->fact.shape.rank, &first)))
    return;
  for (int end = first + (*b)->fact.shape.rank; end < a->fact.shape.rank; end++)
    *b = BUILD(op, "Unsqueeze", *b, INTS(op, -1));
}

static void drop_old_attributes(kiln_lowering *op) {
  static const char *const hints[] = {"consumed_inputs", "is_test", "output_sequence"};
  static const char binary[] = " Add And Div Equal Greater Less Mul Or Pow Sub Xor ";
  kiln_node *node = &op->node;
  if (strstr(binary, kiln_arena_printf(op->import->scratch, " %s ", op->type))) {
    if (kiln_attr_int(node, "broadcast", 0) && kiln_attr_find(node, "axis"))
      align_operand(op, kiln_attr_int(node, "axis", 0));
    kiln_attr_remove(node, "axis");
  }
  kiln_attr_remove(node, "broadcast");
  for (size_t i = 0; i < KILN_COUNT(hints); i++) kiln_attr_remove(node, hints[i]);
}

static void slope_per_channel(kiln_lowering *op) {
  const kiln_value *slope = op->node.inputs[1];
  if (slope && slope->fact.shape.rank == 1 && op->node.inputs[0]->fact.shape.rank > 2)
    align_operand(op, 1);
}

static void number_cast_type(kiln_lowering *op) {
  static const char *const names[] = {"",        "FLOAT",  "UINT8",  "INT8",   "UINT16",
                                      "INT16",   "INT32",  "INT64",  "STRING", "BOOL",
                                      "FLOAT16", "DOUBLE", "UINT32", "UINT64"};
  for (size_t i = 1; i < KILN_COUNT(names); i++)
    if (kiln_is(kiln_attr_string(&op->node, "to", ""), names[i]))
      kiln_attr_set_int(&op->node, "to", (int64_t)i);
}

static void concat_channels(kiln_lowering *op) {
  if (!kiln_attr_find(&op->node, "axis")) kiln_attr_set_int(&op->node, "axis", 1);
}

static void whole_power(kiln_lowering *op) {
  const float p = kiln_attr_float(&op->node, "p", 0);
  if (p >= 1 && p < 1e9f && p == truncf(p)) kiln_attr_set_int(&op->node, "p", (int64_t)p);
}

static void move_paddings(kiln_lowering *op) { move_to_input(op, "paddings", KILN_ATTR_INTS, 1); }
static void move_shape(kiln_lowering *op) { move_to_input(op, "shape", KILN_ATTR_INTS, 1); }

static void round_selu(kiln_lowering *op) {
  set_default_float(op, "alpha", 1.6732f);
  set_default_float(op, "gamma", 1.0507f);
}

static void cast_split(kiln_lowering *op) {
  if (op->node.inputs[1]) op->node.inputs[1] = kiln_build_cast(op, op->node.inputs[1], KILN_INT64);
}

/* Tile(input, tiles, axis) */
static void tile_one_axis(kiln_lowering *op) {
  kiln_value **in = op->node.inputs, *one = INTS(op, 1);
  if (op->node.input_count != 3 || !in[1]) return;
  for (int i = 1; i < 3; i++) in[i] = RESHAPE(op, kiln_build_cast(op, in[i], KILN_INT64), one);
  kiln_value *ones = BUILD(op, "Expand", one, BUILD(op, "Shape", BUILD(op, "Shape", in[0])));
  in[1] = BUILD(op, "ScatterElements", ones, in[2], in[1]);
  op->node.input_count = 2;
}

static void list_scales(kiln_lowering *op) {
  kiln_node *node = &op->node;
  if (!kiln_attr_find(node, "height_scale")) return;
  const float scales[] = {1, 1, kiln_attr_float(node, "height_scale", 1),
                          kiln_attr_float(node, "width_scale", 1)};
  set_input(node, 1, kiln_build_floats(op, scales, 4));
  kiln_attr_remove(node, "height_scale");
  kiln_attr_remove(node, "width_scale");
}

typedef struct upgrade {
  const char *type;
  int before; /* the opset that made the change */
  void (*apply)(kiln_lowering *op);
} upgrade;

/* These come ahead of the others. */
static const upgrade EARLY_UPGRADES[] = {
    {"Cast", 6, number_cast_type},    {"Concat", 4, concat_channels},
    {"GlobalLpPool", 2, whole_power}, {"LpPool", 2, whole_power},
    {"PRelu", 7, slope_per_channel},  {"Pad", 2, move_paddings},
    {"Reshape", 5, move_shape},       {"Selu", 6, round_selu},
    {"Split", 2, cast_split},         {"Tile", 6, tile_one_axis},
    {"Upsample", 7, list_scales},
};

static const upgrade UPGRADES[] = {
    {"Attention", 24, broadcast_mask},
    {"BatchNormalization", INT_MAX, upgrade_batch_normalization},
    {"Cast", INT_MAX, check_cast},
    {"Clip", 11, upgrade_clip},
    {"DFT", 20, upgrade_dft},
    {"GRU", INT_MAX, join_activations},
    {"GridSample", 20, rename_mode},
    {"GroupNormalization", 21, upgrade_group_normalization},
    {"HammingWindow", 29, upgrade_hamming},
    {"Hardmax", 13, upgrade_softmax},
    {"LSTM", INT_MAX, join_activations},
    {"LogSoftmax", 13, upgrade_softmax},
    {"Pad", 11, upgrade_pad},
    {"RNN", INT_MAX, join_activations},
    {"ReduceL1", 18, move_axes},
    {"ReduceL2", 18, move_axes},
    {"ReduceLogSum", 18, move_axes},
    {"ReduceLogSumExp", 18, move_axes},
    {"ReduceMax", 18, move_axes},
    {"ReduceMean", 18, move_axes},
    {"ReduceMin", 18, move_axes},
    {"ReduceProd", 18, move_axes},
    {"ReduceSum", 13, move_axes},
    {"ReduceSumSquare", 18, move_axes},
    {"Resize", 11, upgrade_resize},
    {"Resize", INT_MAX, drop_empty_inputs},
    {"RoiAlign", 16, upgrade_roi_align},
    {"Slice", 10, upgrade_slice},
    {"Softmax", 13, upgrade_softmax},
    {"Split", 18, upgrade_split},
    {"Squeeze", 13, move_axes},
    {"TopK", 10, move_k},
    {"Unsqueeze", 13, move_axes},
    {"Upsample", INT_MAX, upgrade_upsample},
};

static void apply_first(kiln_lowering *op, const upgrade *table, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (kiln_onnx_scope_of(op)->opset < table[i].before && kiln_is(table[i].type, op->type)) {
      table[i].apply(op);
      return;
    }
  }
}

void kiln_onnx_upgrade(kiln_lowering *op) {
  if (!op->node.inputs[0]) return; /* the operator's own check refuses it */
  if (kiln_onnx_scope_of(op)->opset < 7) {
    drop_old_attributes(op);
    apply_first(op, EARLY_UPGRADES, KILN_COUNT(EARLY_UPGRADES));
  }
  apply_first(op, UPGRADES, KILN_COUNT(UPGRADES));
}
