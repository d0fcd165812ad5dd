/* The state of the proof that the rows of a batch are independent, shared by its two files. All of
 * it runs under a guard of the graph's arena. */
#ifndef KILN_PASSES_PROOF_H
#define KILN_PASSES_PROOF_H

#include "ops/batch.h"

/* For a sequence, `batched` is about each of its items. */
typedef struct kiln_traced {
  kiln_fact fact;
  kiln_batched batched;
} kiln_traced;

typedef struct kiln_proof {
  const kiln_graph *graph; /* the model's, or a body */
  kiln_dim size;           /* the batch's */
  kiln_dim *renamed;       /* by symbol: `size` for those on a first axis, and otherwise itself */
  kiln_traced **values;    /* by id; NULL for constants */
  size_t *budget;          /* of values in bodies, which are traced again until they settle */
} kiln_proof;

kiln_traced kiln_proof_recall(const kiln_proof *p, const kiln_value *value);
void kiln_proof_record(kiln_proof *p, const kiln_value *value, const kiln_fact *fact,
                       kiln_batched batched);
/* A bit for each axis whose size involves the batch's. */
unsigned kiln_proof_batch_axes(const kiln_proof *p, const kiln_shape *shape);
/* Traces all nodes, once the inputs are recorded. Returns what stands in the way, or NULL. */
const char *kiln_prove_nodes(kiln_proof *p);

/* batch_control.c: these record the node's outputs, unless its rows may meet. */

/* For If and Loop. May set `*why` to what stands in the way within a body. */
bool kiln_prove_bodies(kiln_proof *p, const kiln_node *node, const char **why);
/* For the other operators of ops/control/list.h. */
bool kiln_prove_holder(kiln_proof *p, const kiln_batching *b);

#endif
