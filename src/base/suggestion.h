/* Near matches of names. */
#ifndef KILN_BASE_SUGGESTION_H
#define KILN_BASE_SUGGESTION_H

#include "base/common.h"

/* Finds the name that a mistyped word most likely meant. Start from `{.typed = word}`, offer each
 * name, and read `best`, which stays NULL if none is close. */
typedef struct kiln_suggestion {
  const char *typed, *best;
  size_t distance;
} kiln_suggestion;

void kiln_suggestion_offer(kiln_suggestion *suggestion, const char *name);

#endif
