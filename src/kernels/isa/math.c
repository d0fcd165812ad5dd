#include "kernels/isa/math.h"

extern const struct kiln_attention_kernels KILN_ISA(kiln_attention_kernels);

const kiln_math_kernels KILN_ISA(kiln_math_kernels) = {
    .activate = KILN_ISA(kiln_math_activate),
    .unary = KILN_ISA(kiln_math_unary),
    .binary = KILN_ISA(kiln_math_binary),
    .reduce_rows = KILN_ISA(kiln_math_reduce_rows),
    .reduce_columns = KILN_ISA(kiln_math_reduce_columns),
    .softmax = KILN_ISA(kiln_math_softmax),
    .normalize = KILN_ISA(kiln_math_normalize),
    .distances = KILN_ISA(kiln_math_distances),
    .fourier = KILN_ISA(kiln_math_fourier),
    .attention = &KILN_ISA(kiln_attention_kernels),
    .list_true = KILN_ISA(kiln_math_list_true),
    .list_reaching = KILN_ISA(kiln_math_list_reaching),
    .locate = KILN_ISA(kiln_math_locate),
    .find_typed = KILN_ISA(kiln_math_find_typed),
};
