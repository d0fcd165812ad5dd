/* Every operator, as `kiln_op_ID`. Each family lists its own; explicit lists survive static
 * linking. Thread-safe. */
#ifndef KILN_OPS_REGISTRY_H
#define KILN_OPS_REGISTRY_H

#include "ops/control/list.h"
#include "ops/features/list.h"
#include "ops/linear/list.h"
#include "ops/math/list.h"
#include "ops/ml/list.h"
#include "ops/op.h"
#include "ops/quantized/list.h"
#include "ops/recurrent/list.h"
#include "ops/signal/list.h"
#include "ops/sparse/list.h"
#include "ops/spatial/list.h"
#include "ops/tensor/list.h"
#include "ops/text/list.h"

// clang-format off
#define KILN_OPS(X) \
  KILN_FEATURE_OPS(X) \
  KILN_CONTROL_OPS(X) \
  KILN_LINEAR_OPS(X) \
  KILN_MATH_OPS(X) \
  KILN_ML_OPS(X) \
  KILN_QUANTIZED_OPS(X) \
  KILN_RECURRENT_OPS(X) \
  KILN_SIGNAL_OPS(X) \
  KILN_SPARSE_OPS(X) \
  KILN_SPATIAL_OPS(X) \
  KILN_TENSOR_OPS(X) \
  KILN_TEXT_OPS(X) \
  /* end */
// clang-format on

#define KILN_DECLARE_OP(id) extern const kiln_op kiln_op_##id;
KILN_OPS(KILN_DECLARE_OP)
#undef KILN_DECLARE_OP

/* Ends with NULL. */
extern const kiln_op *const kiln_ops[];

/* By ONNX's name, such as "MatMul". NULL if there is none, or if it is KILN_OP_INTERNAL. */
const kiln_op *kiln_op_find(const char *name);

#endif
