/* Parts of the quantized composites, for other formats' forms of them. */
#ifndef KILN_IMPORT_LOWER_QUANTIZED_H
#define KILN_IMPORT_LOWER_QUANTIZED_H

#include "import/lower/lowering.h"

/* a * b / y as float32, rounded at each step to the type of `a`: the scale for Requantize. */
kiln_value *kiln_build_multiplier(kiln_lowering *op, kiln_value *a, kiln_value *b, kiln_value *y);

#endif
