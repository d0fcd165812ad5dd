/* Operators that read, write or find elements by their positions. */
#include "import/openvino/layer.h"

/* ---- Gathers ---- */

static void lower_gather(kiln_lowering *op) {
  OUT(0) = BUILD_WITH(op, "BatchGather",
                      ATTRS(AS_INT("axis", kiln_ov_known_int(op, IN(2), "axis")),
                            AS_INT("batch_dims", kiln_ov_int(op, "batch_dims", 0))),
                      IN(0), kiln_ov_indices(op, IN(1)));
}

static void lower_gather_elements(kiln_lowering *op) {
  OUT(0) = BUILD_WITH(op, "GatherElements", INT_ATTR("axis", kiln_ov_int(op, "axis", 0)), IN(0),
                      kiln_ov_indices(op, IN(1)));
}

static void lower_gather_nd(kiln_lowering *op) {
  const int64_t batch = kiln_ov_int(op, "batch_dims", 0);
  kiln_value *y = OUT(0) =
      BUILD_WITH(op, "GatherND", INT_ATTR("batch_dims", batch), IN(0), kiln_ov_indices(op, IN(1)));
  if (kiln_ov_opset(op) < 8 && batch > 1)
    OUT(0) = RESHAPE(op, y, INTS(op, -1), BUILD_WITH(op, "Shape", INT_ATTR("start", batch), y));
}

/* ---- Scatters ---- */

static void lower_scatter_nd(kiln_lowering *op) {
  static const char *const reductions[] = {"none", "add", "add", "mul", "min", "max"};
  const int reduction = CHOICE("reduction", "none", "sum", "sub", "prod", "min", "max");
  OUT(0) = BUILD_WITH(op, "ScatterND", ATTRS(AS_STRING("reduction", reductions[reduction])), IN(0),
                      kiln_ov_indices(op, IN(1)), reduction == 2 ? BUILD(op, "Neg", IN(2)) : IN(2));
}

static kiln_value *scatter(kiln_lowering *op, const char *reduction, kiln_value *data,
                           kiln_value *updates) {
  return BUILD_WITH(op, "ScatterElements",
                    ATTRS(AS_INT("axis", kiln_ov_known_int(op, IN(3), "axis")),
                          AS_STRING("reduction", reduction)),
                    data, kiln_ov_indices(op, IN(1)), updates);
}

static kiln_value *filled(kiln_lowering *op, kiln_value *like, double number) {
  return BUILD(op, "Expand", LIKE(like, number), BUILD(op, "Shape", like));
}

static void lower_scatter_elements(kiln_lowering *op) {
  enum { NONE, SUM, MEAN, PRODUCT };
  static const char *const reductions[] = {"none", "add", "add", "mul", "min", "max"};
  const int reduction = CHOICE("reduction", "none", "sum", "mean", "prod", "min", "max");
  const bool counts_data = kiln_ov_flag(op, "use_init_val", true) || reduction == NONE;
  kiln_value *data = IN(0), *updates = IN(2);
  /* Any one of the updates leaves a minimum or maximum of them all as it is. */
  if (!counts_data)
    data = scatter(op, "none", data,
                   reduction > PRODUCT ? updates : filled(op, updates, reduction == PRODUCT));
  OUT(0) = scatter(op, reductions[reduction], data, updates);
  if (reduction != MEAN) return;
  kiln_value *counts = scatter(op, "add", filled(op, data, counts_data), filled(op, updates, 1));
  OUT(0) = BUILD(op, kiln_type_is_float(data->fact.type) ? "Div" : "FloorDiv", OUT(0),
                 BUILD(op, "Max", counts, LIKE(data, 1)));
}

/* Converters edit shapes with these, whose contents a Gather follows but a scatter does not. */
static kiln_value *edit_list(kiln_lowering *op, kiln_value *data, kiln_value *indices,
                             kiln_value *updates) {
  kiln_value *size = kiln_build_size(op, data, 0);
  kiln_value *fresh =
      BUILD(op, "Add", kiln_build_count_up(op, kiln_build_size(op, indices, 0)), size);
  kiln_value *sources = BUILD(op, "ScatterElements", kiln_build_count_up(op, size), indices, fresh);
  return BUILD(op, "Gather", CONCAT(op, 0, data, updates), sources);
}

static void lower_scatter_update(kiln_lowering *op) {
  kiln_value *data = IN(0), *indices = kiln_build_index_list(op, IN(1));
  const int axis = kiln_ov_axis(op, data, kiln_ov_known_int(op, IN(3), "axis"));
  kiln_value *updates = RESHAPE(op, IN(2), BUILD_WITH(op, "Shape", INT_ATTR("end", axis), data),
                                BUILD(op, "Shape", indices),
                                BUILD_WITH(op, "Shape", INT_ATTR("start", axis + 1), data));
  if (data->fact.shape.rank == 1 && kiln_type_is_integer(data->fact.type)) {
    OUT(0) = edit_list(op, data, indices, updates);
    return;
  }
  kiln_value *y =
      BUILD(op, "ScatterND", kiln_ov_move_axis(op, data, axis, 0),
            BUILD(op, "Unsqueeze", indices, INTS(op, 1)), kiln_ov_move_axis(op, updates, axis, 0));
  OUT(0) = kiln_ov_move_axis(op, y, 0, axis);
}

/* The same slice of the elements' numbers says where the updates go. */
static void lower_slice_scatter(kiln_lowering *op) {
  kiln_value *shape = BUILD(op, "Shape", IN(0)), *all = INTS(op, -1), *slice[5];
  const int sources[] = {2, 3, 5, 4};
  slice[0] = RESHAPE(op, kiln_build_count_up(op, BUILD(op, "Size", IN(0))), shape);
  for (int i = 0; i < 4; i++) slice[1 + i] = kiln_build_index_list(op, IN(sources[i]));
  kiln_value *places = RESHAPE(op, kiln_build(op, "Slice", NULL, slice, 5), all);
  OUT(0) = RESHAPE(
      op, BUILD(op, "ScatterElements", RESHAPE(op, IN(0), all), places, RESHAPE(op, IN(1), all)),
      shape);
}

/* ---- Searches ---- */

static void lower_top_k(kiln_lowering *op) {
  const int64_t axis = kiln_ov_int(op, "axis", 0);
  const bool largest = !CHOICE("mode", "max", "min");
  kiln_value *k = kiln_build_index_list(op, IN(1));
  k = BUILD(op, "Min", k, BUILD(op, "Gather", BUILD(op, "Shape", IN(0)), INTS(op, axis)));
  kiln_build_many(op, "TopK", ATTRS(AS_INT("axis", axis), AS_INT("largest", largest)),
                  VALUES(IN(0), k), op->node.outputs, 2);
  if (CHOICE("sort", "value", "none", "index") == 2) {
    kiln_value *ordered[2];
    kiln_build_many(op, "TopK", ATTRS(AS_INT("axis", axis), AS_INT("largest", 0)),
                    VALUES(OUT(1), k), ordered, 2);
    OUT(0) = BUILD_WITH(op, "GatherElements", INT_ATTR("axis", axis), OUT(0), ordered[1]);
    OUT(1) = ordered[0];
  }
  OUT(1) = kiln_build_cast(op, OUT(1), kiln_ov_type(op, "index_element_type", KILN_INT32));
}

static void lower_non_zero(kiln_lowering *op) {
  OUT(0) =
      kiln_build_cast(op, BUILD(op, "NonZero", IN(0)), kiln_ov_type(op, "output_type", KILN_INT64));
}

static void lower_unique(kiln_lowering *op) {
  const int64_t axis = IN(1) ? kiln_ov_known_int(op, IN(1), "axis") : 0;
  kiln_build_many(op, "Unique",
                  ATTRS(AS_INT("sorted", kiln_ov_flag(op, "sorted", true)),
                        AS_INT(IN(1) ? "axis" : NULL, axis)),
                  VALUES(IN(0)), op->node.outputs, 4);
  for (int i = 1; i < 4; i++)
    OUT(i) = kiln_build_cast(
        op, OUT(i),
        kiln_ov_type(op, i < 3 ? "index_element_type" : "count_element_type", KILN_INT64));
}

static void lower_one_hot(kiln_lowering *op) {
  kiln_value *indices = kiln_build_cast(op, IN(0), KILN_INT64), *one = INTS(op, 1);
  kiln_value *depth = kiln_build_reshape(op, kiln_build_index_list(op, IN(1)), NULL, 0);
  if (!CHOICE("negative_indices_mode", "ignore_negative", "normalize"))
    indices = BUILD(op, "Where", BUILD(op, "Less", indices, LIKE(indices, 0)), depth, indices);
  OUT(0) = BUILD_WITH(op, "OneHot", INT_ATTR("axis", kiln_ov_int(op, "axis", -1)), indices, depth,
                      CONCAT(op, 0, RESHAPE(op, IN(3), one), RESHAPE(op, IN(2), one)));
}

static void find_buckets(kiln_lowering *op, kiln_value *x, kiln_value *boundaries, bool below) {
  if (x->fact.type != boundaries->fact.type) {
    x = kiln_build_cast(op, x, KILN_FLOAT64);
    boundaries = kiln_build_cast(op, boundaries, KILN_FLOAT64);
  }
  OUT(0) = kiln_build_cast(op, BUILD_WITH(op, "Bucketize", INT_ATTR("below", below), x, boundaries),
                           kiln_ov_type(op, "output_type", KILN_INT64));
}

static void lower_bucketize(kiln_lowering *op) {
  find_buckets(op, IN(0), IN(1), kiln_ov_flag(op, "with_right_bound", true));
}

static void lower_search_sorted(kiln_lowering *op) {
  find_buckets(op, IN(1), IN(0), !kiln_ov_flag(op, "right_mode", false));
}

/* ---- Bags of embeddings ---- */

static kiln_value *reduce_bags(kiln_lowering *op, const char *by, kiln_value *table,
                               kiln_value *segments, kiln_value *count, kiln_value *weights) {
  const char *reduction = CHOICE("reduction", "sum", "mean") ? "mean" : "sum";
  return BUILD_WITH(op, "SegmentReduce",
                    ATTRS(AS_STRING("by", by), AS_STRING("reduction", reduction)), table, segments,
                    count, kiln_build_cast(op, IN(1), KILN_INT64), weights);
}

/* An empty bag gets the row `fallback`, unless that is -1. */
static void lower_bags(kiln_lowering *op, const char *by, kiln_value *count, kiln_value *fallback,
                       kiln_value *weights) {
  kiln_value *table = IN(0), *segments = kiln_build_index_list(op, IN(2));
  OUT(0) = reduce_bags(op, by, table, segments, count, weights);
  const int64_t row = fallback ? kiln_ov_known_int(op, fallback, "default_index") : -1;
  if (row == -1 || !kiln_has_rank(op, table, "the table", 1, KILN_MAX_RANK)) return;
  kiln_value *ones = BUILD(op, "Expand", LIKE(table, 1), BUILD(op, "Shape", IN(1)));
  kiln_value *sizes =
      BUILD_WITH(op, "SegmentReduce", ATTRS(AS_STRING("by", by)), ones, segments, count);
  kiln_value *empty = BUILD(op, "Equal", sizes, LIKE(table, 0));
  for (int axis = 1; axis < table->fact.shape.rank; axis++)
    empty = BUILD(op, "Unsqueeze", empty, INTS(op, -1));
  OUT(0) = BUILD(op, "Where", empty, BUILD(op, "Gather", table, INTS(op, row)), OUT(0));
}

static void lower_bags_by_offsets(kiln_lowering *op) {
  lower_bags(op, "offsets", NULL, IN(3), IN(4));
}

static void lower_bags_by_segments(kiln_lowering *op) {
  lower_bags(op, "sorted", kiln_build_cast(op, IN(3), KILN_INT64), IN(4), IN(5));
}

static void lower_packed_bags(kiln_lowering *op) {
  OUT(0) = reduce_bags(op, "rows", IN(0), NULL, NULL, IN(2));
}

const kiln_ov_operator kiln_ov_indexing_operators[] = {
    {"Bucketize", 2, 2, lower_bucketize, "Bucketize"},
    {"EmbeddingBagOffsets", 3, 5, lower_bags_by_offsets, "SegmentReduce"},
    {"EmbeddingBagOffsetsSum", 3, 5, lower_bags_by_offsets, "SegmentReduce"},
    {"EmbeddingBagPacked", 2, 3, lower_packed_bags, "SegmentReduce"},
    {"EmbeddingBagPackedSum", 2, 3, lower_packed_bags, "SegmentReduce"},
    {"EmbeddingSegmentsSum", 4, 6, lower_bags_by_segments, "SegmentReduce"},
    {"Gather", 3, 3, lower_gather, "Gather"},
    {"GatherElements", 2, 2, lower_gather_elements, "GatherElements"},
    {"GatherND", 2, 2, lower_gather_nd, "GatherND"},
    {"NonZero", 1, 1, lower_non_zero, "NonZero"},
    {"OneHot", 4, 4, lower_one_hot, "OneHot"},
    {"ScatterElementsUpdate", 4, 4, lower_scatter_elements, "ScatterElements"},
    {"ScatterNDUpdate", 3, 3, lower_scatter_nd, "ScatterND"},
    {"ScatterUpdate", 4, 4, lower_scatter_update, "ScatterND"},
    {"SearchSorted", 2, 2, lower_search_sorted, "Bucketize"},
    {"SliceScatter", 5, 6, lower_slice_scatter, "ScatterElements"},
    {"TopK", 2, 2, lower_top_k, "TopK"},
    {"Unique", 1, 2, lower_unique, "Unique"},
    {0},
};
