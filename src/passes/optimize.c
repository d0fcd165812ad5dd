/* The order of the device-neutral passes. */
#include "passes/convolution.h"
#include "passes/loops.h"
#include "passes/passes.h"
#include "passes/rules.h"

#define CANONICAL                                                                    \
  kiln_fold_rules, kiln_identity_rules, kiln_broadcast_rules, kiln_arithmetic_rules, \
      kiln_movement_rules

kiln_status *kiln_optimize(kiln_graph *graph) {
  KILN_TRY(KILN_RUN_PASS(graph, "widen", kiln_widening_rules));
  KILN_TRY(KILN_RUN_PASS(graph, "large tables", kiln_large_table_rules));
  /* Patterns ask who else reads a value, so Shape chains and twins must be gone before them. */
  KILN_TRY(KILN_RUN_PASS(graph, "canonicalise", CANONICAL, kiln_ramp_rules, kiln_merge_rules));
  KILN_TRY(KILN_RUN_PASS(graph, "recognise", CANONICAL, kiln_activation_rules, kiln_moment_rules,
                         kiln_normalization_rules, kiln_projection_rules, kiln_merge_rules));
  KILN_TRY(KILN_RUN_PASS(graph, "attention", CANONICAL, kiln_attention_rules, kiln_projection_rules,
                         kiln_sandwich_rules, kiln_merge_rules));
  KILN_TRY(KILN_RUN_PASS(graph, "channels first", kiln_fold_rules, kiln_movement_rules,
                         kiln_channels_first_rules, kiln_merge_rules));
  KILN_TRY(KILN_RUN_PASS(graph, "fuse", kiln_fold_rules, kiln_movement_rules, kiln_projection_rules,
                         kiln_convolution_rules, kiln_epilogue_rules, kiln_merge_rules));
  KILN_TRY(KILN_RUN_PASS(graph, "dead rows", kiln_fold_rules, kiln_identity_rules,
                         kiln_movement_rules, kiln_token_shape_rules, kiln_dead_row_rules,
                         kiln_merge_rules));
  KILN_TRY(KILN_RUN_PASS(graph, "features", kiln_fold_rules, kiln_identity_rules,
                         kiln_movement_rules, kiln_pair_rules, kiln_embedding_rules,
                         kiln_ragged_bag_rules, kiln_column_rules, kiln_merge_rules));
  kiln_narrow_mask_gaps(graph);
  KILN_TRY(kiln_run_on_bodies(graph, kiln_optimize));
  return kiln_hoist_projections(graph);
}
