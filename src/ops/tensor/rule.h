/* What the shape rules of the tensor operators share. It follows the rules of kiln_infer. */
#ifndef KILN_OPS_TENSOR_RULE_H
#define KILN_OPS_TENSOR_RULE_H

#include <inttypes.h>

#include "ops/op.h"

/* An input that lists sizes, positions or axes. */
typedef struct kiln_int_list {
  int count;  /* -1 if it is not known */
  bool known; /* whether `items` holds the contents; an item may still be symbolic */
  kiln_dim items[2 * KILN_MAX_RANK];
} kiln_int_list;

/* Reads input `index`, which errors call `name`. It may have up to `limit` items. One that is left
 * out is known and empty. */
kiln_status *kiln_read_list(const kiln_infer *infer, int index, const char *name, int limit,
                            kiln_int_list *out);
/* Whether the items are known, and none is symbolic. */
bool kiln_list_is_numeric(const kiln_int_list *list);
/* Refuses a known list with an item below 0. */
kiln_status *kiln_list_check_sizes(const kiln_int_list *list, const char *name);
/* Resolves a numeric list of distinct axes. `mask` gets a bit for each. */
kiln_status *kiln_list_axes(const kiln_int_list *list, int rank, int *axes, unsigned *mask);

/* Resolves the node's `axis` attribute. */
kiln_status *kiln_read_axis(const kiln_node *node, int64_t fallback, int rank, int *out);
/* The same for an attribute that the rule has accepted. */
static inline int kiln_accepted_axis(const kiln_node *node, int64_t fallback, int rank) {
  const int64_t axis = kiln_attr_int(node, "axis", fallback);
  return (int)(axis < 0 ? axis + rank : axis);
}

/* Finds a string attribute in `choices`, which ends with NULL and starts with the default. */
kiln_status *kiln_read_choice(const kiln_node *node, const char *name, const char *const *choices,
                              int *out);
int kiln_accepted_choice(const kiln_node *node, const char *name, const char *const *choices);

kiln_status *kiln_check_index_type(const kiln_fact *fact, const char *name);
/* Accepts numbers and bools. */
kiln_status *kiln_check_comparable(const kiln_fact *fact, const char *name);
kiln_status *kiln_check_same_type(const kiln_fact *fact, const char *name, kiln_type type);
/* Refuses a tensor that certainly has other than `count` elements. */
kiln_status *kiln_check_count(const kiln_infer *infer, const kiln_fact *fact, const char *name,
                              int count);
/* Refuses a tensor that certainly has another shape. */
kiln_status *kiln_check_shape(const kiln_fact *fact, const char *name, const kiln_shape *shape);
kiln_status *kiln_check_output_rank(int64_t rank);

/* Every size is a new kiln_dim_unknown. `rank` may be KILN_UNKNOWN_RANK. */
kiln_shape kiln_unknown_shape(const kiln_infer *infer, int rank);

/* How many elements the tensor has, or -1 if its type or size rules out `symbolic` contents. */
int kiln_followed_count(const kiln_fact *fact);
/* Gives small outputs `symbolic` contents, for an operator that only moves the elements of its
 * first `sources` inputs, if all that it reads is known. Call it last in the rule. */
kiln_status *kiln_follow_contents(const kiln_infer *infer, int sources);

#endif
