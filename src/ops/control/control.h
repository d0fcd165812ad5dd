/* Where the parts of control nodes are, and what their rules share. Thread-safe. */
#ifndef KILN_OPS_CONTROL_CONTROL_H
#define KILN_OPS_CONTROL_CONTROL_H

#include "ops/op.h"

enum { KILN_LOOP_TRIP_COUNT, KILN_LOOP_CONDITION, KILN_LOOP_INITIAL };
enum { KILN_THEN, KILN_ELSE, KILN_MAX_BODIES };

typedef struct kiln_body {
  kiln_graph *graph; /* NULL if the node has no such body */
  int first_input;   /* the node's input that stands for the body's first */
  int first_capture; /* the body's inputs from this one on are the node's, unchanged */
} kiln_body;

/* Body `index` of any node: a branch, or 0 for a loop's. */
kiln_body kiln_body_of(const kiln_node *node, int index);
/* The attributes of If, by branch. */
extern const char *const kiln_branch_names[KILN_MAX_BODIES],
    *const kiln_branch_errors[KILN_MAX_BODIES];

/* Refuses what is certainly not one bool, or one integer. */
kiln_status *kiln_check_condition(const kiln_fact *fact);
kiln_status *kiln_check_integer(const kiln_fact *fact, const char *name);

enum { KILN_CONTROL_FLAGS = KILN_OP_DYNAMIC | KILN_OP_ANY_RANK | KILN_OP_INTERNAL };

#endif
