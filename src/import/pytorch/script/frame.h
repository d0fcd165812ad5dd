/* What the interpreter's two halves, for expressions and for statements, share. */
#ifndef KILN_IMPORT_PYTORCH_SCRIPT_FRAME_H
#define KILN_IMPORT_PYTORCH_SCRIPT_FRAME_H

#include "import/pytorch/script/interpret.h"

/* One call of a function. */
typedef struct pt_frame {
  pt_interpreter *in;
  pt_program *p;
  pt_value **variables; /* NULL until assigned */
  size_t variable_count;
  pt_value *result;
} pt_frame;

/* Counts a step and a level of nesting, which the caller takes back. False after a failure. */
bool kiln_pt_descend(pt_interpreter *in);
pt_value *kiln_pt_evaluate(pt_frame *frame, const pt_syntax *expression);
pt_value *kiln_pt_call_method(pt_interpreter *in, const char *name, const pt_value *arguments);

#endif
