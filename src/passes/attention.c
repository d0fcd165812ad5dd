/* Turns softmax(Q K' * scale + masks) V into Attention, which takes its heads side by side in each
 * row. This joins the heads with Transposes of its own; the movement rules then cancel them against
 * those that the model split the heads with, however it did. */
#include "passes/attention.h"

#include <math.h>

#include "passes/emit.h"
#include "passes/match.h"
#include "passes/rules.h"

/* The most nodes between a product and the softmax, or between a scale and a product. */
enum { MAX_STEPS = 10 };

typedef struct attention {
  const kiln_node *product; /* of Q and K */
  double scale;
  kiln_value *query_scale; /* a factor of the product that is the same for all keys, or NULL */
  kiln_mask mask;
  bool nan_to_zero;
  bool regrouped;  /* a Reshape changes the leading axes of the scores */
  bool broadcasts; /* a term may make the scores larger */
} attention;

static bool is_bare_product(const kiln_node *node) {
  return node->op == &kiln_op_matmul && kiln_is_f32(node->outputs[0]) && kiln_is_plain(node) &&
         !kiln_node_input(node, KILN_BIAS_INPUT) && !kiln_node_input(node, KILN_RESIDUAL_INPUT) &&
         kiln_rank(node->inputs[0]) >= 2 && kiln_rank(node->inputs[1]) >= 2 &&
         !kiln_value_is_constant(node->inputs[1]);
}

/* Steps back over a Reshape of the leading axes, if `value` comes from one. */
static const kiln_value *skip_regrouping(const kiln_value *value, attention *found) {
  const kiln_node *reshape = kiln_privately_made_by(value, &kiln_op_reshape);
  if (!reshape) return value;
  const kiln_value *x = reshape->inputs[0];
  if (kiln_rank(x) < 2 || kiln_rank(value) < 2 ||
      !kiln_dim_equal(kiln_size(x, -1), kiln_size(value, -1)) ||
      !kiln_dim_equal(kiln_size(x, -2), kiln_size(value, -2))) {
    return value;
  }
  found->regrouped = true;
  return x;
}

static bool match_scores(const kiln_value *scores, attention *found, int steps);

/* Whether input `side` of `node` is scores, to which the node applies `term`. */
static bool match_term(const kiln_node *node, int side, kiln_mask_term term, attention *found,
                       int steps) {
  if (found->mask.count == KILN_MAX_MASK_TERMS) return false;
  attention tried = *found;
  term.frame = kiln_shape_in(node->outputs[0]);
  term.scale = found->scale;
  term.fill *= found->scale;
  tried.mask.terms[tried.mask.count++] = term;
  tried.broadcasts |= !kiln_same_shape(node->inputs[side], node->outputs[0]);
  if (!match_scores(node->inputs[side], &tried, steps)) return false;
  *found = tried;
  return true;
}

/* Such as a learnt temperature for each head. */
static bool match_query_scale(const kiln_node *mul, int side, attention *found) {
  const kiln_value *product = mul->inputs[side];
  kiln_value *factor = mul->inputs[!side];
  if (!product->producer || product->use_count != 1 || !is_bare_product(product->producer) ||
      !kiln_same_shape(product, mul->outputs[0]) || !kiln_shape_evaluable(kiln_shape_in(factor)) ||
      (kiln_rank(factor) && !kiln_dim_is(kiln_size(factor, -1), 1))) {
    return false;
  }
  found->product = product->producer;
  found->query_scale = factor;
  return true;
}

static bool match_scores(const kiln_value *scores, attention *found, int steps) {
  scores = skip_regrouping(scores, found);
  const kiln_node *node = scores->producer;
  if (!node || scores->use_count != 1 || !steps--) return false;
  if (is_bare_product(node)) {
    found->product = node;
    return true;
  }
  kiln_linear step;
  if (kiln_match_linear(node, &step) && step.offset == 0) {
    found->scale *= step.scale;
    return match_scores(step.x, found, steps);
  }
  for (int side = 0; side < 2; side++) {
    if (node->op == &kiln_op_add && kiln_is_plain(node)) {
      const kiln_mask_term term = {node->inputs[!side], .kind = KILN_MASK_ADD};
      if (match_term(node, side, term, found, steps)) return true;
    } else if (node->op == &kiln_op_mul && kiln_is_plain(node)) {
      if (match_query_scale(node, side, found)) return true;
    } else if (node->op == &kiln_op_where) {
      kiln_mask_term term = {node->inputs[0],
                             .kind = side ? KILN_MASK_FILL_IF : KILN_MASK_FILL_UNLESS};
      if (kiln_constant_scalar(node->inputs[2 - side], &term.fill) &&
          match_term(node, 1 + side, term, found, steps)) {
        return true;
      }
    }
  }
  return false;
}

static bool match_weights(const kiln_value *weights, attention *found) {
  weights = skip_regrouping(weights, found);
  const kiln_node *where = kiln_privately_made_by(weights, &kiln_op_where);
  if (where) {
    const kiln_node *is_nan = kiln_privately_made_by(where->inputs[0], &kiln_op_is_nan);
    weights = where->inputs[2];
    if (!is_nan || is_nan->inputs[0] != weights || !kiln_is_scalar(where->inputs[1], 0)) {
      return false;
    }
    found->nan_to_zero = true;
  }
  const kiln_node *softmax = kiln_made_by(weights, &kiln_op_softmax);
  return softmax && weights->use_count == (where ? 2 : 1) &&
         kiln_axis_of(weights, kiln_attr_int(softmax, "axis", -1)) == kiln_rank(weights) - 1 &&
         match_scores(softmax->inputs[0], found, MAX_STEPS);
}

/* An operand: a matrix for each index of the leading axes of `frame`, which it broadcasts to. */
typedef struct operand {
  kiln_value *value;
  const kiln_shape *frame;
  kiln_dim rows, width;
  bool transposed; /* its matrices are [width, rows] */
} operand;

static operand operand_of(const kiln_node *matmul, int index, bool transposed,
                          const kiln_shape *frame) {
  kiln_value *value = matmul->inputs[index];
  transposed ^= index == 1 && kiln_attr_int(matmul, "transB", 0);
  return (operand){value, frame, kiln_size(value, transposed ? -1 : -2),
                   kiln_size(value, transposed ? -2 : -1), transposed};
}

/* Any divisor of the number of matrices is right; the model's own leaves nothing to copy. That is
 * an axis by itself, or else shows in the width of the rows that V was cut from. */
static int64_t choose_heads(kiln_symbols *symbols, const operand *v, kiln_dim matrices) {
  kiln_dim heads = kiln_dim_of(1), batch;
  if (v->frame->rank > 3) {
    heads = v->frame->dims[v->frame->rank - 3];
  } else {
    const kiln_value *source = v->value;
    while (kiln_is_movement(source->producer)) source = source->producer->inputs[0];
    if (kiln_rank(source) < 1 ||
        !kiln_divide_exactly(symbols, kiln_size(source, -1), v->width, &heads)) {
      return 1;
    }
  }
  return kiln_dim_known(heads) && kiln_divide_exactly(symbols, matrices, heads, &batch)
             ? heads.value
             : 1;
}

/* Takes the constant factors out of an operand, and returns their product. */
static double strip_scales(kiln_rewriter *rw, kiln_value **value) {
  double scale = 1;
  kiln_linear step;
  bool shared = false;
  while (kiln_match_linear((*value)->producer, &step) && step.offset == 0) {
    shared = shared || (*value)->use_count > 1;
    scale *= step.scale;
    *value = step.x;
  }
  kiln_node *reader = shared ? NULL : (*value)->producer;
  for (int i = 0; i < MAX_STEPS && kiln_is_movement(reader) && reader->outputs[0]->use_count == 1;
       i++) {
    if (kiln_match_linear(reader->inputs[0]->producer, &step) && step.offset == 0) {
      scale *= step.scale;
      kiln_rewire(rw, reader, 0, step.x);
    } else {
      reader = reader->inputs[0]->producer;
    }
  }
  return scale;
}

static kiln_value *emit_joined_heads(kiln_rewriter *rw, const operand *x, kiln_dim batch,
                                     kiln_dim heads) {
  const kiln_dim first = x->transposed ? x->width : x->rows;
  const kiln_dim second = x->transposed ? x->rows : x->width;
  kiln_shape full = *x->frame;
  full.dims[full.rank - 2] = first;
  full.dims[full.rank - 1] = second;
  /* Repeats along the batch alone come last, so that the Transposes still meet. */
  const bool has_heads = full.rank == 4 && kiln_rank(x->value) == 4 &&
                         kiln_dim_equal(full.dims[1], heads) &&
                         kiln_dim_equal(kiln_size(x->value, 1), heads);
  const kiln_dim own_batch = has_heads ? kiln_size(x->value, 0) : batch;
  const kiln_dim rows = has_heads ? kiln_size(x->value, x->transposed ? 3 : 2) : x->rows;
  kiln_value *value = x->value;
  if (!has_heads)
    value = kiln_emit_reshape(rw, kiln_emit_expand(rw, value, &full),
                              &(kiln_shape){4, {batch, heads, first, second}});
  value = kiln_emit_transpose(rw, value,
                              x->transposed ? (int64_t[]){0, 3, 1, 2} : (int64_t[]){0, 2, 1, 3});
  const kiln_dim columns = kiln_dim_mul(rw->graph->symbols, heads, x->width);
  value = kiln_emit_reshape(rw, value, &(kiln_shape){3, {own_batch, rows, columns}});
  return kiln_emit_expand(rw, value, &(kiln_shape){3, {batch, x->rows, columns}});
}

static bool has_width(const operand *x) {
  return kiln_dim_known(x->width) && x->width.value > 0 &&
         kiln_shape_evaluable(kiln_shape_in(x->value)) && kiln_shape_evaluable(x->frame);
}

static kiln_dim count_matrices(kiln_symbols *symbols, const kiln_shape *frame) {
  return kiln_shape_product(symbols, frame, 0, frame->rank - 2);
}

static bool fuse_attention(kiln_rewriter *rw, kiln_node *node) {
  attention found = {.scale = 1};
  if (!is_bare_product(node) || !match_weights(node->inputs[0], &found) ||
      !isnormal((float)found.scale) || !kiln_mask_is_additive(&found.mask)) {
    return false;
  }
  /* Without regrouping, all broadcasts lead to the result's leading axes. */
  kiln_symbols *symbols = rw->graph->symbols;
  const kiln_shape *result = kiln_shape_in(node->outputs[0]);
  const kiln_shape *frame = found.regrouped ? kiln_shape_in(found.product->outputs[0]) : result;
  for (int i = 0; i < found.mask.count && !found.regrouped; i++) found.mask.terms[i].frame = result;
  operand q = operand_of(found.product, 0, false, frame);
  operand k = operand_of(found.product, 1, true, frame);
  const operand v = operand_of(node, 1, false, result);
  q.rows = result->dims[result->rank - 2];
  const kiln_dim matrices = count_matrices(symbols, result);
  if (!has_width(&q) || !has_width(&k) || !has_width(&v) || !kiln_dim_equal(k.rows, v.rows) ||
      (found.regrouped && found.broadcasts) ||
      !kiln_dim_equal(count_matrices(symbols, frame), matrices)) {
    return false;
  }

  const kiln_dim heads = kiln_dim_of(choose_heads(symbols, &v, matrices));
  const kiln_dim batch = kiln_dim_div(symbols, matrices, heads);
  found.scale *= strip_scales(rw, &q.value);
  found.scale *= strip_scales(rw, &k.value);
  if (found.query_scale) q.value = KILN_EMIT(rw, &kiln_op_mul, q.value, found.query_scale);
  kiln_value *inputs[4];
  inputs[3] = kiln_emit_mask(rw, &found.mask, heads.value);
  inputs[0] = emit_joined_heads(rw, &q, batch, heads);
  inputs[1] = emit_joined_heads(rw, &k, batch, heads);
  inputs[2] = emit_joined_heads(rw, &v, batch, heads);
  kiln_node *fused = kiln_begin(rw, &kiln_op_attention, inputs, inputs[3] ? 4 : 3);
  kiln_attr_set_int(fused, "heads", heads.value);
  kiln_attr_set_float(fused, "scale", (float)found.scale);
  if (found.nan_to_zero) kiln_attr_set_int(fused, "nan_to_zero", 1);
  for (int i = 0; i < found.mask.count; i++)
    if (found.mask.terms[i].kind != KILN_MASK_ADD) kiln_attr_set_int(fused, "mask_fills", 1);
  kiln_value *y = kiln_finish(rw, fused);
  y = kiln_emit_reshape(rw, y, &(kiln_shape){4, {batch, q.rows, heads, v.width}});
  y = kiln_emit_transpose(rw, y, (int64_t[]){0, 2, 1, 3});
  return kiln_replace(rw, node->outputs[0], kiln_emit_reshape(rw, y, result));
}

const kiln_rule kiln_attention_rules[] = {
    {"attention", &kiln_op_matmul, fuse_attention},
    {0},
};
