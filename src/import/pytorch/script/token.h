#ifndef KILN_IMPORT_PYTORCH_SCRIPT_TOKEN_H
#define KILN_IMPORT_PYTORCH_SCRIPT_TOKEN_H

#include "import/pytorch/program.h"

typedef enum pt_token_kind {
  PT_TOKEN_END, /* of the source, or at a fault */
  PT_TOKEN_NEWLINE,
  PT_TOKEN_WORD,
  PT_TOKEN_LITERAL,
  PT_TOKEN_SYMBOL,
} pt_token_kind;

/* Start from `{arena, at}`, where `at` is terminated. Line breaks within brackets do not count. */
typedef struct pt_lexer {
  kiln_arena *arena;
  const char *at;
  size_t line, brackets;
  const char *fault;

  /* The present token: */
  pt_token_kind kind;
  const char *word;
  char symbol; /* '>' for "->" */
  pt_value *literal;
  size_t indent; /* of the line that it is on or, for a line break, of the next */
} pt_lexer;

void kiln_pt_next_token(pt_lexer *lexer);

#endif
