#include "kernels/isa/series.h"

const kiln_series_kernels KILN_ISA(kiln_series_kernels) = {
    .advance = KILN_ISA(kiln_gates_advance),
    .reset = KILN_ISA(kiln_gates_reset),
    .line_filter = KILN_ISA(kiln_line_filter),
    .line_input = KILN_ISA(kiln_line_input),
    .line_output = KILN_ISA(kiln_line_output),
};
