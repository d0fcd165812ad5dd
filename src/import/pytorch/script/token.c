#include "import/pytorch/script/token.h"

#include <math.h>
#include <stdlib.h>

#include "formats/json_bridge.h"

#define DIGITS "0123456789"

static bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80);
}
static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static pt_value *literal(pt_lexer *lexer, pt_value value) {
  lexer->kind = PT_TOKEN_LITERAL;
  return lexer->literal = kiln_arena_copy(lexer->arena, &value, sizeof value);
}

static void read_number(pt_lexer *lexer) {
  const char *start = lexer->at, *digits = start + (*start == '-');
  const size_t whole = strspn(digits, DIGITS), length = strspn(digits, DIGITS ".e+-");
  lexer->at = digits + length;
  if (length == whole) {
    const int64_t integer = strtoll(start, NULL, 10);
    literal(lexer, (pt_value){PT_INT, .integer = integer, .real = (double)integer});
    return;
  }
  char text[128] = ""; /* as JSON has it, with no point that lacks digits */
  size_t size = 0;
  for (const char *at = start; at < lexer->at && size < sizeof text / 2; at++)
    if (*at != '.' || is_digit(at[1])) text[size++] = *at;
  if (kiln_scan_double(text, text + size, &literal(lexer, (pt_value){PT_FLOAT})->real) !=
      text + size)
    lexer->fault = "a number";
}

static void read_string(pt_lexer *lexer) {
  static const char escapes[] = "a\ab\bf\fn\nr\rt\tv\v";
  const char quote = *lexer->at++, *end = lexer->at;
  while (*end && *end != quote) end += 1 + (end[0] == '\\' && end[1]);
  char *text = KILN_NEW(lexer->arena, char, (size_t)(end - lexer->at) + 1);
  literal(lexer, (pt_value){PT_STRING, .text = text});
  for (const char *at = lexer->at; at < end; at++) {
    const char *escape = *at == '\\' && is_letter(at[1]) ? strchr(escapes, at[1]) : NULL;
    if (*at == '\\' && end - at > 3 && is_digit(at[1])) {
      *text++ = (char)((at[1] & 7) << 6 | (at[2] & 7) << 3 | (at[3] & 7));
      at += 3;
    } else {
      at += *at == '\\' && at + 1 < end;
      *text++ = (char)(escape ? escape[1] : *at);
    }
  }
  if (!*end) lexer->fault = "the end of a string";
  lexer->at = end + (*end != 0);
}

static void read_word(pt_lexer *lexer) {
  static const struct {
    const char *word;
    pt_value value;
  } constants[] = {
      {"None", {PT_NONE}},
      {"False", {PT_BOOL}},
      {"True", {PT_BOOL, .integer = 1, .real = 1}},
      {"inf", {PT_FLOAT, .real = INFINITY}},
      {"-inf", {PT_FLOAT, .real = -INFINITY}},
      {"nan", {PT_FLOAT, .real = NAN}},
      {"-nan", {PT_FLOAT, .real = NAN}},
  };
  const char *start = lexer->at++;
  while (is_letter(*lexer->at) || is_digit(*lexer->at)) lexer->at++;
  if (lexer->at - start > 1024) lexer->fault = "a shorter name";
  lexer->kind = PT_TOKEN_WORD;
  lexer->word =
      kiln_arena_printf(lexer->arena, "%.*s", (int)KILN_MIN(lexer->at - start, 1024), start);
  for (size_t i = 0; i < KILN_COUNT(constants); i++)
    if (kiln_is(constants[i].word, lexer->word)) literal(lexer, constants[i].value);
}

/* Passes over blank lines, and measures the next. */
static void read_line_break(pt_lexer *lexer) {
  while (*lexer->at == '\n') {
    lexer->line++;
    lexer->indent = strspn(lexer->at + 1, " ");
    lexer->at += 1 + lexer->indent;
  }
  lexer->kind = PT_TOKEN_NEWLINE;
}

void kiln_pt_next_token(pt_lexer *lexer) {
  for (; *lexer->at == ' ' || (*lexer->at == '\n' && lexer->brackets); lexer->at++)
    lexer->line += *lexer->at == '\n';
  const char first = *lexer->at, head = (char)(first == '-' ? lexer->at[1] : first);
  if (!first) {
    lexer->kind = PT_TOKEN_END;
  } else if (first == '\n') {
    read_line_break(lexer);
  } else if (is_digit(head)) {
    read_number(lexer);
  } else if (is_letter(head)) {
    read_word(lexer);
  } else if (first == '"' || first == '\'') {
    read_string(lexer);
  } else {
    lexer->kind = PT_TOKEN_SYMBOL;
    lexer->symbol = (char)(head == '>' ? head : first);
    lexer->at += first == '-' && head == '>' ? 2 : 1;
    if (strchr("([{", first)) lexer->brackets++;
    if (strchr(")]}", first) && lexer->brackets) lexer->brackets--;
  }
  if (lexer->fault) lexer->kind = PT_TOKEN_END;
}
