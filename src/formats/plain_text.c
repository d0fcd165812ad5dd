#include "formats/plain_text.h"

#include <ctype.h>
#include <string.h>

#include "formats/json.h"

static void free_text(void *text) { kiln_text_free(text); }

kiln_text *kiln_arena_text(kiln_arena *arena) {
  kiln_text *text = KILN_NEW(arena, kiln_text, 1);
  kiln_arena_defer(arena, free_text, text);
  return text;
}

char *kiln_utf8_copy(kiln_arena *arena, const char *text) {
  char *copy = kiln_arena_printf(arena, "%s", text);
  if (kiln_is_utf8(copy, strlen(copy))) return copy;
  for (char *c = copy; *c; c++)
    if (*c & 0x80) *c = '?';
  return copy;
}

kiln_status *kiln_plain_text(kiln_arena *arena, kiln_string bytes, const char **out) {
  const char *text = memcpy(kiln_arena_alloc(arena, bytes.size + 1, 1), bytes.data, bytes.size);
  *out = strncmp(text, "\xEF\xBB\xBF", 3) ? text : text + 3;
  if (strlen(text) == bytes.size) return NULL;
  return kiln_invalid("the file holds zero bytes, as UTF-16 does; save it as UTF-8 text");
}

kiln_string *kiln_text_lines(kiln_arena *arena, const char *text, size_t *count) {
  kiln_string *lines = NULL;
  for (*count = 0; *text;) {
    kiln_string line = {text, strcspn(text, "\r\n")};
    text += line.size;
    while (line.size && isblank((uint8_t)line.data[line.size - 1])) line.size--;
    KILN_APPEND(arena, lines, *count, line);
    text += *text == '\r';
    text += *text == '\n';
  }
  return lines;
}
