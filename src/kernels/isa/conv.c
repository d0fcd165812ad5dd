#include "kernels/isa/conv.h"

const kiln_conv_kernels KILN_ISA(kiln_conv_kernels) = {
    .gather = KILN_ISA(kiln_gather_patches),
    .depthwise = KILN_ISA(kiln_depthwise),
    .start_pixels = KILN_ISA(kiln_start_pixels),
    .collect = KILN_ISA(kiln_collect),
    .winograd = &KILN_ISA(kiln_winograd),
};
