/* The tensors that clients see of a model: its signature, as its config presents it.
 * An interface lives in the config's arena, and does not change once it is built. */
#ifndef KILN_SERVE_CONFIG_INTERFACE_H
#define KILN_SERVE_CONFIG_INTERFACE_H

#include "serve/config/config.h"

/* A batch dimension included; -1 where the size is free. */
typedef struct kiln_pattern {
  int rank; /* -1 if any rank will do */
  int64_t dims[KILN_MAX_RANK];
} kiln_pattern;

typedef enum kiln_reshape {
  KILN_RESHAPE_NONE,
  KILN_RESHAPE_WRITTEN, /* in the config */
  KILN_RESHAPE_IMPLIED, /* Triton presents a batch of scalars as [-1,1]; clients may use [-1] too */
} kiln_reshape;

/* One input or output. */
typedef struct kiln_port {
  const char *name;
  kiln_type type;
  const kiln_tensor_info *tensor; /* the model's */
  kiln_pattern shape;             /* as clients see it */
  kiln_reshape reshape;
  kiln_pattern inner; /* as the model sees it; its free sizes pair up with those of `shape` */
  bool optional;
  bool unbatched; /* an input of a batched model that has no batch dimension, such as a flag */
  const kiln_string *labels;
  size_t label_count;
} kiln_port;

typedef struct kiln_ports {
  kiln_port *items;
  size_t count;
} kiln_ports;

typedef struct kiln_interface {
  kiln_ports inputs, outputs;
  bool batched; /* every tensor starts with a batch dimension */
  /* 0 for none. Auto-complete may report a max_batch_size that it does not hold requests to. */
  int64_t batch_limit;
  /* As in AMD Inference Server, a request may be one item with no batch dimension, and may call
   * its inputs input0, input1 and so on, or a sole input anything. */
  bool takes_items;
} kiln_interface;

/* Checks the config against the signature, and fills in what it leaves out. Needs a guard. */
kiln_status *kiln_interface_build(const kiln_config *config, const kiln_signature *signature,
                                  kiln_interface *out);

/* The max_batch_size that auto-complete gives. */
int kiln_default_batch_size(const kiln_config *config);

/* A port that presents the tensor just as the model declares it. */
kiln_port kiln_port_of(const kiln_tensor_info *tensor);
/* Whether `name` is its own or one of its aliases. */
bool kiln_tensor_answers_to(const kiln_tensor_info *tensor, const char *name);
/* NULL if there is none. */
const kiln_port *kiln_ports_find(kiln_ports ports, const char *name);
/* Such as "'x', 'y'"; cut short if it is long. */
kiln_label kiln_ports_label(kiln_ports ports);

/* Whether the two can describe the same shape. */
bool kiln_pattern_admits(const kiln_pattern *pattern, const int64_t *dims, int rank);
/* False if either has a free size. */
bool kiln_same_element_count(const int64_t *a, int a_rank, const int64_t *b, int b_rank);
/* Turns a shape that fits `from` into the one of `to` that has the same free sizes. */
void kiln_pattern_reshape(kiln_tensor *tensor, const kiln_pattern *from, const kiln_pattern *to);
/* Such as "[-1,3]". */
kiln_label kiln_pattern_label(const kiln_pattern *pattern);

#endif
