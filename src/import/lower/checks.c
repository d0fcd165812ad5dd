#include "import/lower/checks.h"

void kiln_checks_add(kiln_lowering *op, kiln_checks *checks, kiln_value *condition,
                     const char *message) {
  if (op->status || op->import->depth) return;
  kiln_value *before =
      checks->passed ? checks->passed : kiln_graph_add_scalar(op->graph, KILN_BOOL, 1);
  kiln_value *after =
      BUILD_WITH(op, "Require", ATTRS(AS_STRING("message", message)), before, condition);
  if (!op->status && !kiln_value_is_constant(after)) checks->passed = after;
}

kiln_value *kiln_checks_guard(kiln_lowering *op, const kiln_checks *checks, kiln_value *output) {
  return checks->passed ? BUILD(op, "Require", output, checks->passed) : output;
}
