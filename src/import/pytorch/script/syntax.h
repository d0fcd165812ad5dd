/* The Python that TorchScript prints into a file's code/ folder. It has no operators and no early
 * exits, and assigns each variable once, but for the results of branches and loops. */
#ifndef KILN_IMPORT_PYTORCH_SCRIPT_SYNTAX_H
#define KILN_IMPORT_PYTORCH_SCRIPT_SYNTAX_H

#include "import/pytorch/file/archive.h"
#include "import/pytorch/program.h"

/* With the children that each has. */
typedef enum pt_form {
  PT_LITERAL,
  PT_VARIABLE,  /* or a global, if it was never assigned */
  PT_ATTRIBUTE, /* object */
  PT_SUBSCRIPT, /* object, indices... */
  PT_CALL,      /* function, arguments... */
  PT_KEYWORD,   /* value */
  PT_NEW_TUPLE, /* items... */
  PT_NEW_LIST,  /* items... */
  PT_NEW_DICT,  /* key, value, ... */

  PT_BLOCK,    /* statements... */
  PT_ASSIGN,   /* target, value */
  PT_DECLARE,  /* target, type, value? */
  PT_IF,       /* condition, block, block */
  PT_FOR,      /* variable, the call of range, block */
  PT_WHILE,    /* condition, block */
  PT_WITH,     /* object, block, variable? */
  PT_RETURN,   /* value */
  PT_FUNCTION, /* a declaration for each parameter..., block */
  PT_CLASS,    /* block, base? */
} pt_form;

typedef struct pt_syntax {
  pt_form form;
  const char *name;
  /* Variables are numbered within their function as they appear. This is a variable's number, or
   * how many came before a loop, or how many a function has. */
  size_t slot;
  pt_value *literal;
  struct pt_syntax **children;
  size_t count;
  kiln_map *members; /* the functions and classes of a file or class, and the class's constants */
} pt_syntax;

/* The block of a whole file, in the import's scratch arena. */
kiln_status *kiln_pt_parse(kiln_import *import, pt_bytes source, pt_syntax **out);

#endif
