/* The ids that name sequences. Thread-safe. */
#ifndef KILN_SERVE_SCHEDULE_SEQUENCE_ID_H
#define KILN_SERVE_SCHEDULE_SEQUENCE_ID_H

#include "base/text.h"
#include "serve/inference.h"

static inline bool kiln_sequence_has_id(const kiln_sequence_mark *mark) {
  return mark->number || mark->text.size;
}

/* Orders two kiln_sequence_marks by their ids, for tsearch. The number 7 is not the text "7". */
int kiln_sequence_compare(const void *first, const void *second);

/* Such as 7 or "call-7"; cut short if it is long. */
kiln_label kiln_sequence_label(const kiln_sequence_mark *mark);

#endif
