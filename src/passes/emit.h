/* Nodes that many rules add. Each is inferred, goes ahead of the rule's node, and is left out where
 * it would change nothing. Shapes must be kiln_shape_evaluable. */
#ifndef KILN_PASSES_EMIT_H
#define KILN_PASSES_EMIT_H

#include "passes/rewrite.h"

/* Whether the rank is known and every size follows from those of the graph's inputs. */
bool kiln_shape_evaluable(const kiln_shape *shape);
/* `shape` with axes of size 1 ahead of it, up to `rank`. */
kiln_shape kiln_shape_padded(const kiln_shape *shape, int rank);
/* Whether transposing `shape` by `perm` moves only axes of size 1, and so no element. */
bool kiln_keeps_order(const kiln_shape *shape, const int64_t *perm);
/* Whether `a` is a multiple of `b`, and not the number 0, for every binding. */
bool kiln_divide_exactly(kiln_symbols *symbols, kiln_dim a, kiln_dim b, kiln_dim *quotient);

/* The first elements of a constant that has a buffer, in another shape. Nothing is copied. */
kiln_value *kiln_view_constant(kiln_rewriter *rw, const kiln_value *constant,
                               const kiln_shape *shape);
/* A constant or a Dims node with these contents: a list, or one element of rank 0. */
kiln_value *kiln_emit_dims(kiln_rewriter *rw, kiln_type type, const kiln_dim *dims, int count,
                           bool scalar);
kiln_value *kiln_emit_reshape(kiln_rewriter *rw, kiln_value *x, const kiln_shape *shape);
kiln_value *kiln_emit_expand(kiln_rewriter *rw, kiln_value *x, const kiln_shape *shape);
/* Axis i of the result is axis perm[i] of `x`. */
kiln_value *kiln_emit_transpose(kiln_rewriter *rw, kiln_value *x, const int64_t *perm);
kiln_value *kiln_emit_scale(kiln_rewriter *rw, kiln_value *x, double scale);
/* A constant that kiln_runs_along an axis of `size`, as a list of that size. */
kiln_value *kiln_emit_row(kiln_rewriter *rw, kiln_value *constant, kiln_dim size);

/* The operator, name and attributes of `like` on other inputs, as many as it has. */
kiln_value *kiln_emit_like(kiln_rewriter *rw, const kiln_node *like, kiln_value *const *inputs);
/* The same, where only input 0 differs. */
kiln_value *kiln_emit_on(kiln_rewriter *rw, const kiln_node *like, kiln_value *x);

/* The `perm` of a Transpose node, with its default filled in. */
void kiln_permutation(const kiln_node *transpose, int64_t perm[KILN_MAX_RANK]);

#endif
