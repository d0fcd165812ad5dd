/* Text in an arena, and text files as editors save them. */
#ifndef KILN_FORMATS_PLAIN_TEXT_H
#define KILN_FORMATS_PLAIN_TEXT_H

#include "base/arena.h"
#include "base/text.h"

/* These need a guard on `arena`, in which their results live. */

/* An empty text that is freed with `arena`. */
kiln_text *kiln_arena_text(kiln_arena *arena);
/* A copy for a protobuf string. If it is not UTF-8, all that is not ASCII becomes '?'. */
char *kiln_utf8_copy(kiln_arena *arena, const char *text);
/* A terminated copy of `bytes` without its byte order mark. Refuses UTF-16 and binary data. */
kiln_status *kiln_plain_text(kiln_arena *arena, kiln_string bytes, const char **out);
/* The lines of a text, without their trailing blanks and their LF, CRLF or CR. */
kiln_string *kiln_text_lines(kiln_arena *arena, const char *text, size_t *count);

#endif
