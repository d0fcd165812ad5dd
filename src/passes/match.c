#include "passes/match.h"

#include <math.h>
#include <string.h>

enum { MAX_LINEAR_STEPS = 4, MAX_CUBIC_DEPTH = 6 };

bool kiln_near(double found, double wanted) { return fabs(found - wanted) <= 5e-6 * fabs(wanted); }

bool kiln_is_scalar(const kiln_value *value, double wanted) {
  double found;
  return kiln_constant_scalar(value, &found) && found == wanted;
}

bool kiln_is_plain(const kiln_node *node) { return !kiln_attr_find(node, "activation"); }

bool kiln_is_rounded(const kiln_value *value) {
  for (const kiln_use *use = value->uses; use; use = use->next) {
    const kiln_op *op = use->node ? use->node->op : NULL;
    if (op == &kiln_op_floor || op == &kiln_op_ceil || op == &kiln_op_round ||
        op == &kiln_op_quantize ||
        (op == &kiln_op_cast && kiln_type_is_integer(use->node->outputs[0]->fact.type))) {
      return true;
    }
  }
  return false;
}

bool kiln_runs_along(const kiln_value *constant, const kiln_value *x, int axis) {
  const int missing = kiln_rank(x) - kiln_rank(constant);
  if (missing < 0 || !kiln_dim_known(kiln_size(x, axis))) return false;
  for (int own = 0; own < kiln_rank(constant); own++) {
    const kiln_dim size = kiln_size(constant, own);
    const bool spans = own + missing == axis && kiln_dim_equal(size, kiln_size(x, axis));
    if (!spans && !kiln_dim_is(size, 1)) return false;
  }
  return true;
}

bool kiln_match_linear(const kiln_node *node, kiln_linear *out) {
  if (!node || node->input_count != 2 || !kiln_is_f32(node->outputs[0])) return false;
  double c;
  const bool leads = !kiln_constant_scalar(node->inputs[1], &c);
  kiln_value *x = node->inputs[leads];
  if (!x || (leads && !kiln_constant_scalar(node->inputs[0], &c))) return false;
  if (node->op == &kiln_op_add) {
    *out = (kiln_linear){x, 1, c};
  } else if (node->op == &kiln_op_sub) {
    *out = leads ? (kiln_linear){x, -1, c} : (kiln_linear){x, 1, -c};
  } else if (node->op == &kiln_op_mul) {
    *out = (kiln_linear){x, c, 0};
  } else if (node->op == &kiln_op_div && !leads && c != 0) {
    *out = (kiln_linear){x, 1 / c, 0};
  } else {
    return false;
  }
  return isfinite(c) && kiln_is_plain(node) && kiln_same_shape(x, node->outputs[0]);
}

kiln_linear kiln_peel_linear(kiln_value *value) {
  kiln_linear all = {value, 1, 0}, step;
  for (int i = 0; i < MAX_LINEAR_STEPS; i++) {
    if (all.x->use_count != 1 || !kiln_match_linear(all.x->producer, &step)) break;
    all = (kiln_linear){step.x, all.scale * step.scale, all.offset + all.scale * step.offset};
  }
  return all;
}

/* a *= b. False if the degree passes 3. */
static bool multiply(double *a, const double *b) {
  double product[KILN_CUBIC_TERMS] = {0};
  for (int i = 0; i < KILN_CUBIC_TERMS; i++) {
    for (int j = 0; j < KILN_CUBIC_TERMS; j++) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= KILN_CUBIC_TERMS) return false;
      product[i + j] += a[i] * b[j];
    }
  }
  memcpy(a, product, sizeof product);
  return true;
}

static bool cubic(const kiln_value *value, const kiln_value *x, double *c, int depth) {
  memset(c, 0, KILN_CUBIC_TERMS * sizeof *c);
  c[1] = value == x;
  if (value == x || kiln_constant_scalar(value, &c[0])) return true;
  const kiln_node *node = value->producer;
  if (node && depth && node->op == &kiln_op_neg)
    return cubic(node->inputs[0], x, c, depth - 1) &&
           multiply(c, (const double[KILN_CUBIC_TERMS]){-1});
  if (!node || !depth || !(node->op->flags & KILN_OP_ELEMENTWISE) || node->input_count != 2) {
    return false;
  }
  double b[KILN_CUBIC_TERMS];
  if (!node->inputs[1] || !kiln_is_plain(node) || !cubic(node->inputs[0], x, c, depth - 1) ||
      !cubic(node->inputs[1], x, b, depth - 1)) {
    return false;
  }
  if (node->op == &kiln_op_add || node->op == &kiln_op_sub) {
    for (int i = 0; i < KILN_CUBIC_TERMS; i++) c[i] += node->op == &kiln_op_add ? b[i] : -b[i];
    return true;
  }
  if (node->op == &kiln_op_mul) return multiply(c, b);
  if (b[1] != 0 || b[2] != 0 || b[3] != 0 || b[0] == 0) return false;
  if (node->op == &kiln_op_div) return multiply(c, (const double[KILN_CUBIC_TERMS]){1 / b[0]});
  if (node->op != &kiln_op_pow || (b[0] != 2 && b[0] != 3)) return false;
  const bool cubed = b[0] == 3;
  memcpy(b, c, sizeof b);
  return multiply(c, b) && (!cubed || multiply(c, b));
}

bool kiln_match_cubic(const kiln_value *value, const kiln_value *x, double c[KILN_CUBIC_TERMS]) {
  return kiln_same_shape(value, x) && cubic(value, x, c, MAX_CUBIC_DEPTH);
}

static bool read_one_int(const kiln_value *value, int64_t *out) {
  return kiln_value_is_constant(value) && kiln_fact_ints(&value->fact, out, 1) == 1;
}

static bool match_gather(const kiln_node *node, kiln_cut *out) {
  const kiln_value *x = node->inputs[0];
  *out = (kiln_cut){.axis = kiln_axis_of(x, kiln_attr_int(node, "axis", 0)), .length = 1};
  if (!read_one_int(node->inputs[1], &out->start)) return false;
  const kiln_dim size = kiln_size(x, out->axis);
  if (!kiln_dim_known(size)) return true;
  if (out->start < 0) out->start += size.value;
  return out->start >= 0 && out->start < size.value;
}

static bool match_slice_start(const kiln_node *node, kiln_cut *out) {
  const kiln_value *axes = kiln_node_input(node, 3), *steps = kiln_node_input(node, 4);
  int64_t axis = 0;
  if (!read_one_int(node->inputs[1], &out->start) || (axes && !read_one_int(axes, &axis)) ||
      (steps && !kiln_is_scalar(steps, 1))) {
    return false;
  }
  out->axis = kiln_axis_of(node->inputs[0], axis);
  return true;
}

bool kiln_match_slice_bounds(const kiln_node *node, kiln_cut *out) {
  int64_t end;
  if (node->op != &kiln_op_slice || !match_slice_start(node, out) ||
      !read_one_int(node->inputs[2], &end) || out->start < INT32_MIN) {
    return false;
  }
  const bool is_open = end >= INT32_MAX;
  if (out->start < 0 ? end >= 0 && !is_open : is_open) return false;
  if (is_open) end = 0;
  if (end <= out->start) return false;
  out->length = end - out->start;
  return true;
}

static bool match_slice(const kiln_node *node, kiln_cut *out) {
  if (!match_slice_start(node, out)) return false;
  const kiln_value *x = node->inputs[0];
  const int64_t start = out->start;
  const kiln_dim size = kiln_size(x, out->axis), length = kiln_size(node->outputs[0], out->axis);
  if (!kiln_dim_known(size) || !kiln_dim_known(length)) return false;
  out->start = start < 0 ? KILN_MAX(start + size.value, 0) : KILN_MIN(start, size.value);
  out->length = length.value;
  return true;
}

static bool match_split(const kiln_node *node, int output, kiln_cut *out) {
  *out = (kiln_cut){.axis = kiln_axis_of(node->inputs[0], kiln_attr_int(node, "axis", 0))};
  for (int i = 0; i <= output; i++) {
    const kiln_dim length = kiln_size(node->outputs[i], out->axis);
    if (!kiln_dim_known(length)) return false;
    out->start += out->length;
    out->length = length.value;
  }
  return kiln_dim_known(kiln_size(node->inputs[0], out->axis));
}

int kiln_reduced_axis(const kiln_node *node) {
  const kiln_value *axes = kiln_node_input(node, 1);
  int64_t axis;
  return axes && read_one_int(axes, &axis) ? kiln_axis_of(node->inputs[0], axis) : -1;
}

bool kiln_match_cut(const kiln_node *node, int output, kiln_cut *out) {
  if (node->op == &kiln_op_gather) return match_gather(node, out);
  if (node->op == &kiln_op_slice) return match_slice(node, out);
  return node->op == &kiln_op_split && match_split(node, output, out);
}

bool kiln_is_projection(const kiln_node *node) {
  return node && node->op == &kiln_op_matmul && kiln_is_f32(node->outputs[0]) &&
         kiln_rank(node->inputs[0]) >= 2 && kiln_rank(node->inputs[1]) == 2;
}
