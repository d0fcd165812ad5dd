/* What the lowerings of OpenVINO's operators share. They follow the rules of lower/lowering.h. */
#ifndef KILN_IMPORT_OPENVINO_LAYER_H
#define KILN_IMPORT_OPENVINO_LAYER_H

#include "import/lower/lowering.h"
#include "import/openvino/network.h"

/* `op->node` has room for this many inputs and outputs, NULL where the layer has fewer. */
enum { KILN_OV_OPERAND_ROOM = 8 };

/* All versions of one operator. */
typedef struct kiln_ov_operator {
  const char *type;
  int min_inputs, max_inputs;
  void (*lower)(kiln_lowering *op); /* sets at least the outputs that kiln_ov_wants */
  const char *runs_as;              /* as a kiln_operator_visitor gets it */
} kiln_ov_operator;

/* Each ends with `{0}`. */
extern const kiln_ov_operator kiln_ov_control_operators[], kiln_ov_detection_operators[],
    kiln_ov_indexing_operators[], kiln_ov_math_operators[], kiln_ov_normalizing_operators[],
    kiln_ov_product_operators[], kiln_ov_recurrent_operators[], kiln_ov_sampling_operators[],
    kiln_ov_shape_operators[], kiln_ov_window_operators[];

/* The .bin file. Start from zeros, and set the maps' arenas. */
typedef struct kiln_ov_weights {
  kiln_map files;  /* see kiln_read_range_beside */
  kiln_map copies; /* of the constants that are not used as they are stored */
} kiln_ov_weights;

/* The `source` of a lowering. */
typedef struct kiln_ov_site {
  kiln_ov_weights *weights;
  const kiln_ov_layer *layer;
} kiln_ov_site;

static inline const kiln_ov_layer *kiln_ov_layer_of(const kiln_lowering *op) {
  return ((const kiln_ov_site *)op->source)->layer;
}
static inline int kiln_ov_opset(const kiln_lowering *op) { return kiln_ov_layer_of(op)->opset; }
/* The graph operator that the layer's table entry names. */
static inline const char *kiln_ov_target(const kiln_lowering *op) {
  return kiln_ov_layer_of(op)->implementation->runs_as;
}
static inline bool kiln_ov_wants(const kiln_lowering *op, int output) {
  return output < op->node.output_count && kiln_ov_layer_of(op)->outputs[output].reader;
}

#define IN(index) (op->node.inputs[index])
#define OUT(index) (op->node.outputs[index])

/* ---- convert.c ---- */

/* NULL if Kiln lacks it. */
const kiln_ov_operator *kiln_ov_find_operator(const char *type);
void kiln_ov_list_operators(kiln_operator_visitor *visit, void *context);
/* Sets the value of every output port. The Parameters must be bound. */
kiln_status *kiln_ov_convert(kiln_import *import, kiln_graph *graph, kiln_ov_weights *weights,
                             const kiln_ov_network *network);
static inline kiln_value *kiln_ov_result(const kiln_ov_layer *result) {
  return result->inputs[0].source->value;
}

/* ---- constant.c ---- */

void kiln_ov_lower_constant(kiln_lowering *op);
/* Takes either spelling, as in "f32" and "FP32". KILN_UNDEFINED for a packed or unknown type. */
kiln_type kiln_ov_type_named(const char *name);

/* ---- prior_box.c ---- */

void kiln_ov_lower_prior_box(kiln_lowering *op);
void kiln_ov_lower_prior_box_clustered(kiln_lowering *op);

/* ---- attribute.c: the layer's <data>. A malformed attribute fails the lowering. ---- */

enum { KILN_OV_MAX_LIST = 32 };
typedef struct kiln_ov_ints {
  int count;
  int64_t items[KILN_OV_MAX_LIST];
} kiln_ov_ints;
typedef struct kiln_ov_floats {
  int count;
  float items[KILN_OV_MAX_LIST];
} kiln_ov_floats;

bool kiln_ov_parse_int(const char *text, int64_t *out);
const char *kiln_ov_text(const kiln_lowering *op, const char *name, const char *fallback);
int64_t kiln_ov_int(kiln_lowering *op, const char *name, int64_t fallback);
double kiln_ov_real(kiln_lowering *op, const char *name, double fallback);
bool kiln_ov_flag(kiln_lowering *op, const char *name, bool fallback);
/* Empty if absent. */
kiln_ov_ints kiln_ov_int_list(kiln_lowering *op, const char *name);
kiln_ov_floats kiln_ov_float_list(kiln_lowering *op, const char *name);
kiln_type kiln_ov_type(kiln_lowering *op, const char *name, kiln_type fallback);
/* Which of `choices` it is, in any case. They end with NULL, and start with the default. */
int kiln_ov_choice(kiln_lowering *op, const char *name, const char *const *choices);
#define CHOICE(name, ...) kiln_ov_choice(op, name, (const char *const[]){__VA_ARGS__, NULL})
/* Fails, saying that `what` is not supported, if `used`. */
void kiln_ov_refuse(kiln_lowering *op, bool used, const char *what);

/* ---- operand.c ---- */

/* The converters narrow ids and sizes to int32, to suit OpenVINO's kernels, while the passes follow
 * them as int64. Gives that form, if `value` is int32 and it costs nothing; otherwise NULL. */
kiln_value *kiln_ov_widened(kiln_lowering *op, kiln_value *value);
/* Positions of any integer type become int32 or int64. */
kiln_value *kiln_ov_indices(kiln_lowering *op, kiln_value *value);
/* These fail unless the contents are known when the model loads. */
kiln_ov_ints kiln_ov_known_ints(kiln_lowering *op, const kiln_value *value, const char *role);
int64_t kiln_ov_known_int(kiln_lowering *op, const kiln_value *value, const char *role);
double kiln_ov_known_real(kiln_lowering *op, const kiln_value *value, const char *role);
/* Counts from 0. Fails if `axis` is out of range, or the rank is unknown. */
int kiln_ov_axis(kiln_lowering *op, const kiln_value *value, int64_t axis);
kiln_value *kiln_ov_ints_value(kiln_lowering *op, const kiln_ov_ints *list);
/* Moves one axis, and keeps the others in order. */
kiln_value *kiln_ov_move_axis(kiln_lowering *op, kiln_value *value, int from, int to);

#define LIKE(value, number) kiln_build_scalar_like(op, value, number)

#endif
