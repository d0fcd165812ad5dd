#include "formats/proto_token.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static void skip_blanks(kiln_proto_scanner *s) {
  static const char no_break_space[] = "\xC2\xA0"; /* as in text that was copied from a web page */
  for (;; s->at++) {
    if (*s->at == '#') s->at += strcspn(s->at, "\r\n");
    if (!strncmp(s->at, no_break_space, 2))
      s->at++;
    else if (!isspace((unsigned char)*s->at))
      return;
    s->line += *s->at == '\n' || (*s->at == '\r' && s->at[1] != '\n');
  }
}

/* Reads from `least` to `most` digits; -1 if there are fewer. */
static long read_digits(kiln_proto_scanner *s, int base, size_t least, size_t most) {
  char digits[9] = "";
  size_t count = 0;
  while (count < most && (base == 8 ? *s->at >= '0' && *s->at <= '7' : isxdigit((uint8_t)*s->at)))
    digits[count++] = *s->at++;
  return count < least ? -1 : strtol(digits, NULL, base);
}

static long read_code_point(kiln_proto_scanner *s, size_t digits) {
  const long code = read_digits(s, 16, digits, digits);
  if (code < 0xD800 || code > 0xDFFF) return code > 0x10FFFF ? -1 : code;
  if (code >= 0xDC00 || strncmp(s->at, "\\u", 2) != 0) return -1;
  s->at += 2;
  const long low = read_digits(s, 16, 4, 4) - 0xDC00;
  return low >= 0 && low < 0x400 ? 0x10000 + (code - 0xD800) * 0x400 + low : -1;
}

static void append_byte(kiln_proto_scanner *s, size_t *size, long byte) {
  KILN_APPEND(s->arena, s->text, *size, (char)byte);
}

/* `s->at` is just past the backslash. Returns false if the escape is not valid. */
static bool append_escape(kiln_proto_scanner *s, size_t *size) {
  static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
  const char letter = *s->at;
  if (!letter) return false;
  s->at += !isdigit((uint8_t)letter);
  if (letter == 'u' || letter == 'U') {
    const long code = read_code_point(s, letter == 'u' ? 4 : 8);
    if (code <= 0) return false;
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    append_byte(s, size, (more ? 0xFF80 >> more : 0) | code >> 6 * more);
    while (more--) append_byte(s, size, 0x80 | (code >> 6 * more & 0x3F));
    return true;
  }
  const char *simple = strchr(letters, letter);
  const long byte = simple                     ? meanings[simple - letters]
                    : tolower(letter) == 'x'   ? read_digits(s, 16, 1, 2)
                    : isdigit((uint8_t)letter) ? read_digits(s, 8, 1, 3)
                                               : -1;
  append_byte(s, size, byte);
  return byte > 0 && byte <= 0xFF;
}

static kiln_status *scan_string(kiln_proto_scanner *s) {
  size_t size = 0;
  s->text = NULL;
  for (; *s->at == '"' || *s->at == '\''; skip_blanks(s)) {
    s->token_line = s->line;
    const char quote = *s->at++;
    for (char c; (c = *s->at++) != quote;) {
      if (!c || c == '\n') return kiln_invalid("a string has no closing %c", quote);
      const char *escape = s->at;
      if (c != '\\')
        append_byte(s, &size, c);
      else if (!append_escape(s, &size))
        return kiln_invalid("'\\%.1s' starts no valid escape; write a backslash as \\\\", escape);
    }
  }
  append_byte(s, &size, '\0');
  return NULL;
}

static size_t word_size(const char *at) {
  const bool decimal = (isdigit((uint8_t)*at) || *at == '.') && tolower(at[1]) != 'x';
  size_t size = 0;
  while (isalnum((uint8_t)at[size]) || at[size] == '_' || at[size] == '.' ||
         (decimal && (at[size] == '-' || at[size] == '+') && tolower(at[size - 1]) == 'e'))
    size++;
  return size;
}

static size_t symbol_size(const char *at) {
  if (at[0] == '$' && at[1] == '{') {
    const size_t size = strcspn(at, "}\r\n");
    return size + (at[size] == '}');
  }
  size_t size = 1;
  while ((at[size] & 0xC0) == 0x80) size++; /* the rest of a UTF-8 character */
  return size;
}

kiln_status *kiln_proto_scan(kiln_proto_scanner *s) {
  skip_blanks(s);
  s->start = s->at;
  s->token_line = s->line;
  if (*s->at == '"' || *s->at == '\'') {
    s->kind = KILN_PROTO_STRING;
    return scan_string(s);
  }
  size_t size = *s->at ? word_size(s->at) : 0;
  s->kind = !*s->at ? KILN_PROTO_END : size ? KILN_PROTO_WORD : KILN_PROTO_SYMBOL;
  if (s->kind == KILN_PROTO_SYMBOL) size = symbol_size(s->at);
  s->text = memcpy(kiln_arena_alloc(s->arena, size + 1, 1), s->at, size);
  s->at += size;
  return NULL;
}
