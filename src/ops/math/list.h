#ifndef KILN_OPS_MATH_LIST_H
#define KILN_OPS_MATH_LIST_H

#define KILN_MATH_OPS(X)

#endif
