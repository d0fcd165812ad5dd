#include "serve/schedule/sequence_id.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int kiln_sequence_compare(const void *first, const void *second) {
  const kiln_sequence_mark *a = first, *b = second;
  if (a->number != b->number) return a->number < b->number ? -1 : 1;
  if (a->text.size != b->text.size) return a->text.size < b->text.size ? -1 : 1;
  return a->text.size ? memcmp(a->text.data, b->text.data, a->text.size) : 0;
}

kiln_label kiln_sequence_label(const kiln_sequence_mark *mark) {
  enum { LONGEST_TEXT = 128 };
  kiln_label label;
  if (mark->text.size)
    snprintf(label.text, sizeof label.text, "\"%.*s\"",
             (int)KILN_MIN(mark->text.size, LONGEST_TEXT), mark->text.data);
  else
    snprintf(label.text, sizeof label.text, "%" PRIu64, mark->number);
  return label;
}
