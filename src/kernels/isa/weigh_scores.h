/* Attention's softmax, in the two halves that kiln_gemm_kernels describes. */
#ifndef KILN_KERNELS_ISA_WEIGH_SCORES_H
#define KILN_KERNELS_ISA_WEIGH_SCORES_H

#include "kernels/simd/vec.h"

float KILN_ISA(kiln_weigh_scores)(float *scores, size_t count, float scale, const float *mask);
void KILN_ISA(kiln_scale_rows)(float *x, size_t pitch, size_t rows, size_t columns,
                               const float *factors);

#endif
