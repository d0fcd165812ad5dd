/* Cast, to and from strings. Thread-safe. */
#ifndef KILN_OPS_TEXT_CONVERT_H
#define KILN_OPS_TEXT_CONVERT_H

#include "ops/items.h"

static inline bool kiln_casts_strings(const kiln_call *call) {
  return call->in->type == KILN_STRING || call->out->type == KILN_STRING;
}

/* Takes no params. */
kiln_item_work kiln_cast_strings;

/* Element `index`, of any type, as a message shows it. */
kiln_label kiln_element_label(const kiln_view *view, size_t index);

#endif
