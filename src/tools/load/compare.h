/* How two servers' answers to the same inputs differ. */
#ifndef KILN_TOOLS_LOAD_COMPARE_H
#define KILN_TOOLS_LOAD_COMPARE_H

#include "tools/load/remote.h"

/* One output, over all samples. */
typedef struct kiln_difference {
  const char *name;
  double largest;       /* of the absolute differences between finite values */
  double largest_value; /* by magnitude, for scale */
  size_t element_count;
  size_t shared_nans;   /* elements that are NaN in both, which count as equal */
  const char *mismatch; /* the first difference that has no size, such as of shapes; or NULL */
  bool varies;          /* the first server's answers are not all the same */
} kiln_difference;

typedef struct kiln_comparison {
  kiln_difference *outputs;
  size_t count;
} kiln_comparison;

/* `first` and `second` have an answer for each sample. Outputs are paired by name, unless each
 * server has only one. The result lives in `arena`, which needs a guard. */
kiln_comparison kiln_compare(kiln_arena *arena, const kiln_outputs *first,
                             const kiln_outputs *second, size_t sample_count);

/* Fails if an output has a mismatch, or a difference above `tolerance`. */
kiln_status *kiln_comparison_check(kiln_comparison comparison, double tolerance);

#endif
