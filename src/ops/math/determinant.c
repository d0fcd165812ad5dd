/* Det, by Gaussian elimination with partial pivoting. */
#include <math.h>

#include "ops/batch.h"
#include "ops/math/types.h"
#include "ops/registry.h"

static kiln_status *det_infer(const kiln_infer *infer) {
  const kiln_shape *x = &infer->in[0]->shape;
  KILN_TRY(kiln_expect_types(infer, 0, KILN_FLOATS));
  if (x->rank < 2 || kiln_dim_conflict(x->dims[x->rank - 1], x->dims[x->rank - 2]))
    return kiln_invalid("the input is %s; expected square matrices", kiln_shape_label(x).text);
  infer->out[0] = (kiln_fact){infer->in[0]->type, *x};
  infer->out[0].shape.rank -= 2;
  return NULL;
}

static double eliminate(double *a, size_t n) {
  double product = 1;
  for (size_t k = 0; k < n; k++) {
    double *row = a + k * n, *pivot = row;
    for (double *other = row; other < a + n * n; other += n)
      if (fabs(other[k]) > fabs(pivot[k]) || isnan(other[k])) pivot = other;
    for (size_t j = k; pivot != row && j < n; j++) {
      const double kept = row[j];
      row[j] = pivot[j];
      pivot[j] = -kept; /* which keeps the determinant's sign */
    }
    product *= row[k];
    for (double *other = row + n; row[k] != 0 && other < a + n * n; other += n) {
      const double factor = other[k] / row[k];
      for (size_t j = k; j < n; j++) other[j] -= factor * row[j];
    }
  }
  return product;
}

static kiln_status *det_reference(const kiln_call *call) {
  const kiln_view *x = &call->in[0], *y = &call->out[0];
  const size_t n = kiln_view_columns(x), bytes = (n * n + 1) * sizeof(double);
  double *a = kiln_alloc(call->allocator, bytes);
  if (!a) return kiln_out_of_memory();
  for (size_t matrix = 0; matrix < kiln_view_count(y); matrix++) {
    for (size_t i = 0; i < n * n; i++) a[i] = kiln_load_real(x->type, x->data, matrix * n * n + i);
    kiln_store_real(y->type, y->data, matrix, eliminate(a, n));
  }
  kiln_free(call->allocator, a, bytes);
  return NULL;
}

static bool det_batch(const kiln_batching *b) { return kiln_batch_along(b, 0, b->axis); }

const kiln_op kiln_op_det = {
    .name = "Det",
    .min_inputs = 1,
    .max_inputs = 1,
    .infer = det_infer,
    .reference = det_reference,
    .batch = det_batch,
};
