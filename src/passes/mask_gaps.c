/* The first BERTs mask with -10000, which hides a key only if no score can make up for it. Where
 * queries and keys are projections of normalized rows, the weights limit the scores.
 *
 * A normalized row of n numbers is at most sqrt(n) long. With q = x A and k = y B, a score is at
 * most |x| |y| |A B'|, and that norm's square is the sum of the elements of A'A times those of B'B.
 */
#include <math.h>
#include <string.h>

#include "kernels/attention.h"
#include "ops/linear/list.h"
#include "passes/match.h"
#include "passes/passes.h"

enum { QUERIES, KEYS, VALUES, MASK };
enum { MOST_DEPTH = 256, UNDERFLOW_GAP = 104 /* exp(-104) is 0 in float32 */ };

/* (normalized row * scale + shift) weights + bias, from column `first` on. */
typedef struct projection {
  size_t rows, first;
  kiln_matrix weights;
  const float *scale, *shift, *bias; /* the last two may be NULL */
} projection;

/* Goes back over the nodes that only pick and arrange rows, or cut columns if `first` is given. */
static const kiln_value *source_of_rows(const kiln_value *x, size_t *first) {
  for (const kiln_node *node; (node = x->producer); x = node->inputs[0]) {
    kiln_cut cut;
    const bool is_cut = kiln_match_cut(node, x->output_index, &cut);
    if ((!is_cut && node->op != &kiln_op_reshape) || kiln_rank(x) < 1) break;
    const kiln_value *from = node->inputs[0];
    if (is_cut && cut.axis == kiln_rank(from) - 1) {
      if (!first || cut.start < 0 || kiln_rank(x) != kiln_rank(from)) break;
      *first += (size_t)cut.start;
    } else if (kiln_rank(from) < 1 || !kiln_dim_equal(kiln_size(x, -1), kiln_size(from, -1))) {
      break;
    }
  }
  return x;
}

/* False if input `index` is there, but is not `count` constants along its last axis. */
static bool read_list(const kiln_node *node, int index, size_t count, const float **out) {
  const kiln_value *list = kiln_node_input(node, index);
  *out = kiln_constant_floats(list);
  return !list || (*out && kiln_element_count(list) == count && kiln_rank(list) > 0 &&
                   kiln_dim_is(kiln_size(list, -1), (int64_t)count));
}

static bool match_projection(const kiln_value *x, projection *p) {
  *p = (projection){0};
  const kiln_node *product = source_of_rows(x, &p->first)->producer;
  if (!kiln_is_projection(product) || !kiln_is_plain(product) ||
      kiln_node_input(product, KILN_RESIDUAL_INPUT) || !kiln_constant_floats(product->inputs[1]))
    return false;
  const kiln_value *weights = product->inputs[1], *rows = source_of_rows(product->inputs[0], NULL);
  const bool is_transposed = kiln_attr_int(product, "transB", 0);
  const size_t columns = (size_t)kiln_size(weights, !is_transposed).value;
  p->rows = (size_t)kiln_size(weights, is_transposed).value;
  p->weights = (kiln_matrix){kiln_constant_floats(weights), is_transposed ? 1 : columns,
                             is_transposed ? p->rows : 1};
  const kiln_node *norm = rows->producer;
  return norm && kiln_is_norm(norm) && rows == norm->outputs[0] &&
         kiln_axis_of(rows, kiln_attr_int(norm, "axis", -1)) == kiln_rank(rows) - 1 &&
         kiln_attr_float(norm, "epsilon", 0) >= 0 &&
         read_list(product, KILN_BIAS_INPUT, columns, &p->bias) &&
         read_list(norm, 1, p->rows, &p->scale) && p->scale &&
         read_list(norm, 2, p->rows, &p->shift);
}

/* Adds `weight` row' row to the lower half of a square. */
static void add_square(double *restrict square, const double *restrict row, size_t depth,
                       double weight) {
  for (size_t i = 0; i < depth; i++) {
    const double x = weight * row[i];
    double *line = square + i * MOST_DEPTH;
    for (size_t j = 0; j <= i; j += 2) line[j] += x * row[j], line[j + 1] += x * row[j + 1];
  }
}

/* A'A for one head. What is added to all keys alike sets none apart, so only queries need their
 * offset, which is one more row of A for a 1 in x. */
static void square_head(const projection *p, size_t head, size_t depth, bool with_offset,
                        double *square) {
  const size_t first = p->first + head * depth;
  double row[MOST_DEPTH] = {0}, offset[MOST_DEPTH] = {0};
  memset(square, 0, depth * MOST_DEPTH * sizeof *square);
  for (size_t r = 0; r < p->rows; r++) {
    for (size_t i = 0; i < depth; i++) {
      row[i] = p->weights.data[r * p->weights.row_stride + (first + i) * p->weights.column_stride];
      if (p->shift) offset[i] += p->shift[r] * row[i];
    }
    add_square(square, row, depth, (double)p->scale[r] * p->scale[r]);
  }
  for (size_t i = 0; p->bias && i < depth; i++) offset[i] += p->bias[first + i];
  if (with_offset) add_square(square, offset, depth, 1);
}

static void narrow_gap(kiln_node *attention, double *squares) {
  const kiln_dim width = kiln_size(attention->inputs[QUERIES], -1);
  const size_t heads = (size_t)kiln_attr_int(attention, "heads", 1);
  const size_t depth = kiln_dim_known(width) ? (size_t)width.value / heads : 0;
  projection q, k;
  if (!depth || depth > MOST_DEPTH || kiln_rank(attention->inputs[KEYS]) != 3 ||
      !match_projection(attention->inputs[QUERIES], &q) ||
      !match_projection(attention->inputs[KEYS], &k))
    return;
  double *of_q = squares, *of_k = squares + (size_t)MOST_DEPTH * MOST_DEPTH, largest = 0;
  for (size_t head = 0; head < heads; head++) {
    square_head(&q, head, depth, true, of_q);
    square_head(&k, head, depth, false, of_k);
    double sum = 0;
    for (size_t i = 0; i < depth; i++)
      for (size_t j = 0; j <= i; j++)
        sum += (i == j ? 1 : 2) * of_q[i * MOST_DEPTH + j] * of_k[i * MOST_DEPTH + j];
    if (!isfinite(sum)) return;
    largest = fmax(largest, sum);
  }
  const double rounding = 1.01, scale = fabsf(kiln_attr_float(attention, "scale", 1));
  const double score = rounding * scale * sqrt((double)(q.rows + 1) * (double)k.rows * largest);
  const double gap = 2 * score + UNDERFLOW_GAP;
  if (gap < KILN_WIDE_MASK_GAP) kiln_attr_set_float(attention, "mask_gap", (float)gap);
}

static bool is_small_fill(const kiln_value *x) {
  double fill;
  return kiln_is_f32(x) && kiln_constant_scalar(x, &fill) && fabs(fill) > UNDERFLOW_GAP &&
         fabs(fill) < KILN_WIDE_MASK_GAP;
}

/* The proof takes a while, so it is only for masks that are made from such a fill. */
void kiln_narrow_mask_gaps(kiln_graph *graph) {
  bool *has_small_fill = KILN_NEW(graph->arena, bool, graph->value_count);
  double *squares = NULL;
  for (kiln_node *node = graph->first; node; node = node->next) {
    if (node->op == &kiln_op_attention) {
      const kiln_value *mask = kiln_node_input(node, MASK);
      if (!mask || !has_small_fill[mask->id]) continue;
      if (!squares) squares = KILN_NEW(graph->arena, double, (size_t)2 * MOST_DEPTH * MOST_DEPTH);
      narrow_gap(node, squares);
      continue;
    }
    for (int i = 0; i < node->input_count; i++) {
      const kiln_value *x = node->inputs[i];
      if (x && (has_small_fill[x->id] || is_small_fill(x)))
        has_small_fill[node->outputs[0]->id] = true;
    }
  }
}
