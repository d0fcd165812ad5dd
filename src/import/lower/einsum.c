/* Einsum as transposes, sums and matrix products, taking the operands from left to right. */
#include "import/lower/composite.h"

/* Labels 0 to 51 are the letters in ASCII order. The axes of an ellipsis follow, aligned to its
 * right end, so that they broadcast. */
enum { LETTERS = 52, LABELS = LETTERS + KILN_MAX_RANK };

typedef uint64_t label_set;

typedef struct term {
  kiln_value *value;
  int rank;
  int labels[LABELS];
} term;

static label_set bit(int label) { return (label_set)1 << label; }

static label_set labels_of(const term *t) {
  label_set set = 0;
  for (int i = 0; i < t->rank; i++) set |= bit(t->labels[i]);
  return set;
}

static int axis_of(const term *t, int label) {
  int axis = 0;
  while (axis < t->rank && t->labels[axis] != label) axis++;
  return axis;
}

/* Appends those labels of `from` that are in `set`, in its order. */
static void append(term *to, const term *from, label_set set) {
  for (int i = 0; i < from->rank; i++)
    if (set & bit(from->labels[i])) to->labels[to->rank++] = from->labels[i];
}

/* ---- The equation ---- */

static int letter_label(char c) {
  if (c >= 'A' && c <= 'Z') return c - 'A';
  return c >= 'a' && c <= 'z' ? 26 + c - 'a' : -1;
}

static int count_letters(const char *text) {
  int count = 0;
  for (; *text && *text != ',' && *text != '-' && count <= KILN_MAX_RANK; text++)
    count += letter_label(*text) >= 0;
  return count;
}

/* Reads up to the next separator. An ellipsis stands for `ellipsis` axes. */
static bool parse_term(const char **text, int ellipsis, term *out) {
  bool expanded = false;
  for (const char *at = *text;; at++) {
    if (letter_label(*at) >= 0 && out->rank < KILN_MAX_RANK) {
      out->labels[out->rank++] = letter_label(*at);
    } else if (strncmp(at, "...", 3) == 0 && !expanded && ellipsis >= 0) {
      for (int label = LABELS - ellipsis; label < LABELS; label++) out->labels[out->rank++] = label;
      expanded = true;
      at += 2;
    } else if (*at != ' ') {
      *text = at;
      return out->rank <= KILN_MAX_RANK;
    }
  }
}

static bool parse(const char *text, term *inputs, int count, term *output) {
  label_set all = 0, repeated = 0;
  for (int i = 0; i < count; i++) {
    const int rank = inputs[i].value->fact.shape.rank;
    if (i > 0 && *text++ != ',') return false;
    if (!parse_term(&text, rank - count_letters(text), &inputs[i]) || inputs[i].rank != rank)
      return false;
    for (int axis = 0; axis < rank; axis++) {
      repeated |= all & bit(inputs[i].labels[axis]);
      all |= bit(inputs[i].labels[axis]);
    }
  }
  const int ellipsis = __builtin_popcountll(all >> LETTERS);
  if (strncmp(text, "->", 2) == 0) {
    text += 2;
    if (!parse_term(&text, ellipsis, output)) return false;
  } else {
    for (int label = LABELS - ellipsis; label < LABELS; label++)
      output->labels[output->rank++] = label;
    for (int label = 0; label < LETTERS; label++)
      if (all & ~repeated & bit(label)) output->labels[output->rank++] = label;
  }
  const label_set result = labels_of(output);
  return !*text && !(result & ~all) && __builtin_popcountll(result) == output->rank;
}

/* ---- The steps ---- */

/* `order` has each of the labels of `t` once. */
static kiln_value *arrange(kiln_lowering *op, const term *t, const term *order) {
  int64_t axes[LABELS];
  for (int i = 0; i < order->rank; i++) axes[i] = axis_of(t, order->labels[i]);
  return kiln_build_transpose(op, t->value, axes, order->rank);
}

static void sum_out(kiln_lowering *op, term *t, label_set unwanted) {
  int64_t axes[LABELS];
  size_t count = 0;
  for (int i = 0; i < t->rank; i++)
    if (unwanted & bit(t->labels[i])) axes[count++] = i;
  if (count == 0) return;
  term rest = {BUILD_WITH(op, "ReduceSum", INT_ATTR("keepdims", 0), t->value,
                          kiln_graph_add_ints(op->graph, axes, count))};
  append(&rest, t, ~unwanted);
  *t = rest;
}

/* With two axes of size n moved last and joined, their diagonal is every (n+1)th element. */
static void take_diagonal(kiln_lowering *op, term *t, int first, int second) {
  int64_t order[LABELS];
  kiln_value *sizes[LABELS];
  term out = {0};
  for (int i = 0; i < t->rank; i++) {
    if (i == first || i == second) continue;
    order[out.rank] = i;
    sizes[out.rank] = kiln_build_size(op, t->value, i);
    out.labels[out.rank++] = t->labels[i];
  }
  kiln_value *n = kiln_build_size(op, t->value, first);
  order[out.rank] = first;
  order[out.rank + 1] = second;
  sizes[out.rank] = BUILD(op, "Mul", n, n);
  out.labels[out.rank++] = t->labels[first];
  kiln_value *joined =
      kiln_build_reshape(op, kiln_build_transpose(op, t->value, order, t->rank), sizes, out.rank);
  out.value = BUILD(op, "Slice", joined, INTS(op, 0), INTS(op, INT64_MAX), INTS(op, -1),
                    BUILD(op, "Add", n, INTS(op, 1)));
  *t = out;
}

static void take_diagonals(kiln_lowering *op, term *t) {
  for (int i = 0; i < t->rank; i++) {
    const int first = axis_of(t, t->labels[i]);
    if (first == i) continue;
    take_diagonal(op, t, first, i);
    i = 0;
  }
}

/* `t` as [batch..., rows, columns]. */
static kiln_value *as_matrices(kiln_lowering *op, const term *t, const term *batch,
                               const term *rows, const term *columns) {
  term order = *batch;
  kiln_value *sizes[LABELS];
  for (int i = 0; i < batch->rank; i++)
    sizes[i] = kiln_build_size(op, t->value, axis_of(t, batch->labels[i]));
  for (int side = 0; side < 2; side++) {
    const term *group = side ? columns : rows;
    kiln_value **size = &sizes[batch->rank + side];
    *size = INTS(op, 1);
    for (int i = 0; i < group->rank; i++)
      *size = BUILD(op, "Mul", *size, kiln_build_size(op, t->value, axis_of(t, group->labels[i])));
    append(&order, group, ~(label_set)0);
  }
  kiln_value *arranged = arrange(op, t, &order);
  return rows->rank == 1 && columns->rank == 1
             ? arranged
             : kiln_build_reshape(op, arranged, sizes, batch->rank + 2);
}

static label_set unit_axes(const term *t) {
  label_set set = 0;
  for (int i = 0; i < t->value->fact.shape.rank; i++)
    if (kiln_dim_is(t->value->fact.shape.dims[i], 1)) set |= bit(t->labels[i]);
  return set;
}

static term multiply(kiln_lowering *op, term a, term b, label_set kept) {
  /* An axis that one side lacks, or broadcasts along, factors out of the sum. */
  const label_set alone = ((labels_of(&a) ^ labels_of(&b)) | unit_axes(&a) | unit_axes(&b)) & ~kept;
  sum_out(op, &a, alone);
  sum_out(op, &b, alone);
  const label_set shared = labels_of(&a) & labels_of(&b);
  term batch = {0}, rows = {0}, inner = {0}, columns = {0};
  append(&batch, &a, shared & kept);
  append(&rows, &a, ~shared);
  append(&inner, &a, shared & ~kept);
  append(&columns, &b, ~shared);
  kiln_value *product = BUILD(op, "MatMul", as_matrices(op, &a, &batch, &rows, &inner),
                              as_matrices(op, &b, &batch, &inner, &columns));

  term out = batch;
  append(&out, &a, ~shared);
  append(&out, &b, ~shared);
  kiln_value *sizes[LABELS];
  for (int i = 0; i < out.rank; i++) {
    const term *from = i < batch.rank + rows.rank ? &a : &b;
    sizes[i] = i < batch.rank ? kiln_build_size(op, product, i)
                              : kiln_build_size(op, from->value, axis_of(from, out.labels[i]));
  }
  out.value = rows.rank == 1 && columns.rank == 1
                  ? product
                  : kiln_build_reshape(op, product, sizes, out.rank);
  return out;
}

enum { MAX_OPERANDS = 32 };

static void lower_einsum(kiln_lowering *op) {
  const int count = op->node.input_count;
  term *inputs = KILN_NEW(op->import->scratch, term, (size_t)count), output = {0};
  for (int i = 0; i < count; i++) {
    inputs[i].value = op->node.inputs[i] ? op->node.inputs[i] : &op->placeholder;
    if (!kiln_has_rank(op, inputs[i].value, "each operand", 0, KILN_MAX_RANK)) return;
  }
  const char *equation = kiln_attr_string(&op->node, "equation", "");
  if (!parse(equation, inputs, count, &output)) {
    kiln_failed(op, kiln_invalid("equation '%s' is malformed, or does not fit the operands' ranks",
                                 equation));
    return;
  }
  for (int i = 0; i < count; i++) take_diagonals(op, &inputs[i]);
  term result = inputs[0];
  for (int i = 1; i < count && !op->status; i++) {
    label_set kept = labels_of(&output);
    for (int later = i + 1; later < count; later++) kept |= labels_of(&inputs[later]);
    result = multiply(op, result, inputs[i], kept);
  }
  if (op->status) return;
  sum_out(op, &result, ~labels_of(&output));
  op->node.outputs[0] = arrange(op, &result, &output);
}

const kiln_composite kiln_einsum_composites[] = {
    {{"Einsum", 1, MAX_OPERANDS, .attrs = KILN_ATTRS({"equation", KILN_ATTR_STRING})},
     lower_einsum,
     "MatMul ReduceSum"},
    {{0}},
};
