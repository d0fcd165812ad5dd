/* Operators that the builders accept, but that enter the graph as several others. */
#ifndef KILN_IMPORT_LOWER_COMPOSITE_H
#define KILN_IMPORT_LOWER_COMPOSITE_H

#include "import/lower/lowering.h"

typedef struct kiln_composite {
  kiln_op signature; /* the name, arity and attributes, which are checked before `lower` runs */
  /* Reads the inputs and attributes of `op->node`, and sets its outputs. */
  void (*lower)(kiln_lowering *op);
  const char *runs_as; /* as a kiln_operator_visitor gets it */
  bool takes_sequences;
} kiln_composite;

/* Each ends with `{0}`. */
extern const kiln_composite kiln_attention_composites[];
extern const kiln_composite kiln_basic_composites[];
extern const kiln_composite kiln_einsum_composites[];
extern const kiln_composite kiln_quantized_composites[];
extern const kiln_composite kiln_recurrent_composites[];
extern const kiln_composite kiln_floor_composites[];
extern const kiln_composite kiln_image_composites[];
extern const kiln_composite kiln_loss_composites[];
extern const kiln_composite kiln_patch_composites[];
extern const kiln_composite kiln_optional_composites[];
extern const kiln_composite kiln_picking_composites[];
extern const kiln_composite kiln_space_batch_composites[];
extern const kiln_composite kiln_roll_composites[];
extern const kiln_composite kiln_state_composites[];
extern const kiln_composite kiln_sequence_composites[];
extern const kiln_composite kiln_signal_composites[];

/* All of those tables. Ends with NULL. */
extern const kiln_composite *const kiln_composites[];

/* NULL if none of `tables`, which end with NULL, has it. */
const kiln_composite *kiln_composite_find(const kiln_composite *const *tables, const char *type);
/* Checks `op->node` against the composite, and lowers it. */
void kiln_composite_lower(kiln_lowering *op, const kiln_composite *composite);

/* Fails if any of `values` is a sequence or an optional. */
void kiln_expect_tensors(kiln_lowering *op, kiln_value *const *values, int count);
/* As kiln_build_many, for an operator of the graph, whichever composite has its name. */
void kiln_build_node(kiln_lowering *op, const kiln_op *type, const kiln_attr *attrs,
                     kiln_value *const *inputs, int input_count, kiln_value **outputs,
                     int output_count);
/* For the last node: says what it tells of unknown ranks, and updates `outputs` to match. */
void kiln_recover_ranks(kiln_lowering *op, kiln_node *node, kiln_value **outputs);

/* A list of tensors whose length is known at import. It enters the graph only where it must. */
typedef struct kiln_sequence {
  kiln_value value; /* stands for the list where a tensor could be */
  kiln_value **items;
  int count;
  kiln_value *whole; /* of which the items are the places along `axis`, or NULL */
  int axis;
} kiln_sequence;

/* NULL if `value` is anything else, or NULL. */
const kiln_sequence *kiln_sequence_of(const kiln_value *value);
/* Builds the node that makes such a list. Gives any other value back, as a graph output needs. */
kiln_value *kiln_sequence_in_graph(kiln_lowering *op, kiln_value *value);

#endif
