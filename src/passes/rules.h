/* The tables of rules that passes are put together from. */
#ifndef KILN_PASSES_RULES_H
#define KILN_PASSES_RULES_H

#include "passes/rewrite.h"

/* Computes what is known at load. It goes first in a pass, so that other rules can leave their
 * arithmetic on small constants to it. */
extern const kiln_rule kiln_fold_rules[];
/* Merges nodes that compute the same. It must go last in a pass. */
extern const kiln_rule kiln_merge_rules[];

/* Arithmetic on float16 and bfloat16, as float32. It needs a pass of its own. */
extern const kiln_rule kiln_widening_rules[];

/* Nodes that change nothing, and one spelling for those that have several. */
extern const kiln_rule kiln_identity_rules[];
extern const kiln_rule kiln_arithmetic_rules[];
extern const kiln_rule kiln_broadcast_rules[];
extern const kiln_rule kiln_ramp_rules[];
/* Chains of Reshape and Transpose, reduced to at most one copy. */
extern const kiln_rule kiln_movement_rules[];
/* Transposes that cancel across work on rows. */
extern const kiln_rule kiln_sandwich_rules[];

/* Work between the convolutions of a channels-last model, moved to channels first. */
extern const kiln_rule kiln_channels_first_rules[];

/* Operators that exporters spell out in arithmetic. */
extern const kiln_rule kiln_activation_rules[];
extern const kiln_rule kiln_moment_rules[];
extern const kiln_rule kiln_normalization_rules[];

/* MatMul with a matrix of weights: its bias, and the movement around it. */
extern const kiln_rule kiln_projection_rules[];
extern const kiln_rule kiln_attention_rules[];
/* Scales, residuals and activations, into the node that they follow. */
extern const kiln_rule kiln_epilogue_rules[];
/* One shape for the tokens of an encoder. Broadcast and projection rules would undo it. */
extern const kiln_rule kiln_token_shape_rules[];
/* Leaves out the rows that nothing reads, such as all tokens but a classifier's. */
extern const kiln_rule kiln_dead_row_rules[];

/* Arithmetic on a large table, done on the rows that are picked. It must come before folding. */
extern const kiln_rule kiln_large_table_rules[];
/* The same work on many features, as one node: arithmetic, and lookups. */
extern const kiln_rule kiln_column_rules[];
extern const kiln_rule kiln_embedding_rules[];
/* Embeddings of features with any number of ids. It follows the rules for lookups. */
extern const kiln_rule kiln_ragged_bag_rules[];
/* Products of each pair of features. */
extern const kiln_rule kiln_pair_rules[];

#endif
