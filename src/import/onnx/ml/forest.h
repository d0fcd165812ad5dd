/* Decision trees as a file gives them, on their way to the operator Trees. Lists are in the
 * import's scratch arena. */
#ifndef KILN_IMPORT_ONNX_ML_FOREST_H
#define KILN_IMPORT_ONNX_ML_FOREST_H

#include "import/onnx/ml/ml.h"
#include "kernels/trees.h"

enum { KILN_MAX_TREE_ITEMS = 1 << 26 }; /* nodes, votes, features or targets */

/* Numbered as TreeEnsemble does. */
typedef enum kiln_branch_mode {
  KILN_BRANCH_LEQ,
  KILN_BRANCH_LT,
  KILN_BRANCH_GTE,
  KILN_BRANCH_GT,
  KILN_BRANCH_EQ,
  KILN_BRANCH_NEQ,
  KILN_BRANCH_MEMBER,
} kiln_branch_mode;

/* A place is the index of a branch, or ~leaf. */
typedef struct kiln_branch {
  kiln_branch_mode mode;
  bool nan_is_true;
  int64_t feature;
  double threshold;
  double *members;
  size_t member_count;
  int32_t if_true, if_false;
} kiln_branch;

typedef struct kiln_vote {
  size_t leaf;
  int64_t target;
  double weight;
} kiln_vote;

/* The reader has checked places and leaves, but not features, targets or cycles. */
typedef struct kiln_file_forest {
  kiln_branch *branches;
  int32_t *roots;
  kiln_vote *votes;
  size_t branch_count, root_count, vote_count, leaf_count;
  int64_t targets;
  kiln_vote_rule rule;
} kiln_file_forest;

/* The scores of the node's input: float64 if that is, and otherwise float32. */
kiln_value *kiln_build_forest(kiln_lowering *op, const kiln_file_forest *forest);

#endif
