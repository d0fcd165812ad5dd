/* The operators that a model uses and Kiln lacks, gathered so that one error names them all. */
#ifndef KILN_IMPORT_LOWER_MISSING_H
#define KILN_IMPORT_LOWER_MISSING_H

#include "base/map.h"

/* Zero it, and set the map's arena, under whose guard it is used. */
typedef struct kiln_missing {
  kiln_map by_name;
  struct kiln_missing_operator **operators;
  size_t count;
} kiln_missing;

/* Counts one node. `domain` says where the operator comes from. Borrows both names. */
void kiln_missing_add(kiln_missing *missing, const char *domain, const char *type);
/* NULL if there are none. */
kiln_status *kiln_missing_report(kiln_missing *missing);

#endif
