/* The part of a recurrent layer that cannot be one large product.
 *
 * Recurrence(G, R, bias?, lengths?, h?, c?, peepholes?) gives Y, the last h and the last c
 *   Importers lower RNN, GRU and LSTM, which `cell` names, to a MatMul and this. G is the product
 *   of the input and its weights: [time, batch, directions * gates * hidden]. `bias` is that of R,
 *   [directions, gates * hidden]. Y is [time, batch, directions, hidden]; with `layout` 1, G and Y
 *   have the batch first. `activations` are joined by commas. All else is as in ONNX.
 * LinearRecurrence
 *   LinearAttention in float32. */
#ifndef KILN_OPS_RECURRENT_LIST_H
#define KILN_OPS_RECURRENT_LIST_H

#define KILN_RECURRENT_OPS(X) X(linear_recurrence) X(recurrence)

/* For KILN_ATTRS. */
/* clang-format off */
#define KILN_RECURRENT_ATTRS                                                             \
  {"direction", KILN_ATTR_STRING}, {"layout", KILN_ATTR_INT}, {"clip", KILN_ATTR_FLOAT}, \
  {"activations", KILN_ATTR_STRING}, {"activation_alpha", KILN_ATTR_FLOATS},             \
  {"activation_beta", KILN_ATTR_FLOATS}, {"hidden_size", KILN_ATTR_INT}
#define KILN_LINEAR_ATTENTION_ATTRS                                                    \
  {"q_num_heads", KILN_ATTR_INT}, {"kv_num_heads", KILN_ATTR_INT},                     \
  {"v_num_heads", KILN_ATTR_INT}, {"update_rule", KILN_ATTR_STRING},                   \
  {"scale", KILN_ATTR_FLOAT}, {"chunk_size", KILN_ATTR_INT}
/* clang-format on */

#endif
