/* Runs TorchScript at import. Branches and loops that sizes and constants decide leave no trace in
 * the graph. */
#ifndef KILN_IMPORT_PYTORCH_SCRIPT_INTERPRET_H
#define KILN_IMPORT_PYTORCH_SCRIPT_INTERPRET_H

#include "import/pytorch/script/syntax.h"

typedef struct pt_interpreter {
  pt_program *p;
  pt_archive *archive;
  kiln_map *files; /* those that were parsed, which last from one run to the next */
  const pt_value *constants;
  int depth;
} pt_interpreter;

/* A function or class by its full name, or a member of an object's class. NULL if there is none,
 * or after a failure. */
const pt_syntax *kiln_pt_definition(pt_interpreter *in, const char *name);
const pt_syntax *kiln_pt_class_member(pt_interpreter *in, const pt_value *object, const char *name);

/* `arguments` is a tuple, with the object first for a method. */
pt_value *kiln_pt_invoke(pt_interpreter *in, const pt_syntax *function, const pt_value *arguments);
/* An expression that reads no variables, such as a parameter's default. */
pt_value *kiln_pt_constant(pt_interpreter *in, const pt_syntax *expression);

#endif
