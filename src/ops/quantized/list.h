/* Operators on quantized numbers. Importers lower the QLinear forms to these.
 *
 * In the first three, all inputs broadcast, and `zero` has the quantized type. Halves round to
 * even, and results saturate; into an integer type, NaN gives the lowest value.
 *
 * Quantize(x, scale, zero)
 *   round(x / scale) + zero. Both operands and the quotient are rounded to the type `precision`.
 * Dequantize(x, scale, zero)
 *   (x - zero) * scale in float32.
 * Requantize(sums, scale, zero)
 *   round(sums * scale) + zero, for int32 sums and a float32 scale, multiplied in float64.
 * QuantizationRange(least, greatest) -> scale, zero
 *   The scalars that spread such a range, widened to hold 0, over uint8.
 * MatMulInteger, ConvInteger
 *   As in ONNX. No product or partial sum saturates. The latter takes `channels_last`.
 */
#ifndef KILN_OPS_QUANTIZED_LIST_H
#define KILN_OPS_QUANTIZED_LIST_H

#define KILN_QUANTIZED_OPS(X) \
  X(conv_integer) X(dequantize) X(matmul_integer) X(quantization_range) X(quantize) X(requantize)

#endif
