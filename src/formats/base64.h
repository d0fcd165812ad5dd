/* Base64. Thread-safe. */
#ifndef KILN_FORMATS_BASE64_H
#define KILN_FORMATS_BASE64_H

#include "base/arena.h"
#include "base/text.h"

/* Takes the standard and the URL-safe alphabet, with or without padding and line breaks. The
 * result lives in `arena`, which needs no guard. */
kiln_status *kiln_base64_decode(kiln_arena *arena, kiln_string text, kiln_string *out);
/* Appends the standard, padded form. */
void kiln_base64_encode(kiln_text *out, kiln_string bytes);

#endif
