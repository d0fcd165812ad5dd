#include "kernels/isa/series.h"

const kiln_series_kernels KILN_ISA(kiln_series_kernels) = {
    .advance = KILN_ISA(kiln_gates_advance),
    .reset = KILN_ISA(kiln_gates_reset),
};
