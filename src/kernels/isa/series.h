/* The parts of one instruction set's kiln_series_kernels. */
#ifndef KILN_KERNELS_ISA_SERIES_H
#define KILN_KERNELS_ISA_SERIES_H

#include "kernels/isa/finish.h"
#include "kernels/series.h"

kiln_gate_kernel KILN_ISA(kiln_gates_advance), KILN_ISA(kiln_gates_reset);
kiln_line_filter_kernel KILN_ISA(kiln_line_filter);
kiln_line_input_kernel KILN_ISA(kiln_line_input);
kiln_line_output_kernel KILN_ISA(kiln_line_output);

#endif
