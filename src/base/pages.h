/* Memory as the OS sees it. Thread-safe. */
#ifndef KILN_BASE_PAGES_H
#define KILN_BASE_PAGES_H

#include "base/common.h"

/* Gives back whole pages inside an allocation, whose contents are lost. */
void kiln_pages_discard(void *data, size_t bytes);

#endif
