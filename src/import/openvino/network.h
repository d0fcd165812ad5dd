/* The layers of an IR file, or of a body in it, with their edges resolved. All of it lives in the
 * import's scratch arena, under whose guard it is made. */
#ifndef KILN_IMPORT_OPENVINO_NETWORK_H
#define KILN_IMPORT_OPENVINO_NETWORK_H

#include "formats/xml.h"
#include "import/lower/missing.h"
#include "runtime/importer.h"

typedef struct kiln_ov_layer kiln_ov_layer;

typedef struct kiln_ov_port {
  const kiln_xml *element;
  kiln_ov_layer *layer;
  struct kiln_ov_port *source; /* of an input: the output that it reads */
  const kiln_ov_layer *reader; /* of an output: one of the layers that read it, or NULL */
  kiln_value *value;           /* of an output, since its layer was last lowered */
} kiln_ov_port;

typedef struct kiln_ov_network {
  const kiln_xml *element;
  kiln_ov_layer **layers; /* in an order that can be run */
  size_t layer_count;
  kiln_ov_layer **parameters, **results; /* in the file's order */
  size_t parameter_count, result_count;
  kiln_map by_id;
} kiln_ov_network;

struct kiln_ov_layer {
  const kiln_xml *element;
  const char *name, *type;
  int opset;
  const struct kiln_ov_operator *implementation;
  kiln_ov_port *inputs, *outputs;
  int input_count, output_count;
  kiln_ov_network *bodies[2]; /* a loop's, or the two branches of an If */
  kiln_value *bound;          /* of a Parameter: set it before the network is lowered */
  int sorted_inputs;          /* for the sort */
  bool sorting, sorted;
};

/* Reads `element`, which is <net> or a body, and counts the operators that Kiln lacks. */
kiln_status *kiln_ov_read_network(kiln_arena *arena, const kiln_xml *element, kiln_missing *missing,
                                  kiln_ov_network **out);
/* NULL if `id` is NULL, or no layer has it. */
kiln_ov_layer *kiln_ov_find_layer(const kiln_ov_network *network, const char *id);

#endif
