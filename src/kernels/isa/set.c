/* Gathers one instruction set's tables. It holds no code, since it is read on any CPU. */
#include "kernels/kernels.h"
#include "kernels/simd/vec.h"

extern const struct kiln_gemm_kernels KILN_ISA(kiln_gemm_kernels);
extern const struct kiln_paired_kernels KILN_ISA(kiln_paired_kernels);
extern const struct kiln_conv_kernels KILN_ISA(kiln_conv_kernels);
extern const struct kiln_math_kernels KILN_ISA(kiln_math_kernels);
extern const struct kiln_move_kernels KILN_ISA(kiln_move_kernels);
extern const struct kiln_peak_kernels KILN_ISA(kiln_peak_kernels);
extern const struct kiln_quantized_kernels KILN_ISA(kiln_quantized_kernels);
extern const struct kiln_series_kernels KILN_ISA(kiln_series_kernels);
extern const struct kiln_sparse_kernels KILN_ISA(kiln_sparse_kernels);
extern const struct kiln_spatial_kernels KILN_ISA(kiln_spatial_kernels);

const kiln_kernels KILN_ISA(kiln_kernels) = {
    .name = KILN_ISA_NAME,
    .needs = KILN_ISA_NEEDS,
    .lanes = KILN_LANES,
    .gemm = &KILN_ISA(kiln_gemm_kernels),
    .paired = &KILN_ISA(kiln_paired_kernels),
    .conv = &KILN_ISA(kiln_conv_kernels),
    .math = &KILN_ISA(kiln_math_kernels),
    .move = &KILN_ISA(kiln_move_kernels),
    .peak = &KILN_ISA(kiln_peak_kernels),
    .quantized = &KILN_ISA(kiln_quantized_kernels),
    .series = &KILN_ISA(kiln_series_kernels),
    .sparse = &KILN_ISA(kiln_sparse_kernels),
    .spatial = &KILN_ISA(kiln_spatial_kernels),
};
