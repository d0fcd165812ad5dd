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

/* A list of tensors whose length is known at import. It never enters the graph. */
typedef struct kiln_sequence {
  kiln_value value; /* stands for the list where a tensor could be */
  kiln_value **items;
  int count;
} kiln_sequence;

/* NULL if `value` is a tensor, or NULL. */
const kiln_sequence *kiln_sequence_of(const kiln_value *value);
/* Fails if any of `values` is a sequence. */
void kiln_expect_tensors(kiln_lowering *op, kiln_value *const *values, int count);

#endif
