/* Both of PyTorch's formats hold a program, which the importer runs with tensors as values of the
 * graph. These are that program's values and state.
 *
 * Everything lives in the import's scratch arena, on its thread. As with the builders, the first
 * failure is kept in `op.status`, and later calls do nothing. No function returns a NULL value. */
#ifndef KILN_IMPORT_PYTORCH_PROGRAM_H
#define KILN_IMPORT_PYTORCH_PROGRAM_H

#include "import/lower/checks.h"
#include "import/lower/missing.h"

typedef enum pt_kind {
  PT_NONE,
  PT_BOOL,
  PT_INT,
  PT_FLOAT,
  PT_STRING, /* devices too */
  PT_TENSOR,
  PT_LIST,
  PT_TUPLE,
  PT_DICT,
  PT_OBJECT,  /* its attributes are kept as a dict's entries are */
  PT_NAME,    /* of a function, a class or a module of Python */
  PT_UNSET,   /* what a variable holds on a path that never reads it */
  PT_UNKNOWN, /* what follows from a failure, or from an operator that is missing */
} pt_kind;

typedef struct pt_tensor pt_tensor;

typedef struct pt_value {
  pt_kind kind;
  bool was_read;        /* as an attribute, since the program started */
  bool is_literal;      /* a constant of the code, as which a trace stores each number of Python */
  size_t born;          /* the program's clock when it was made */
  int64_t integer;      /* of a bool or an int */
  double real;          /* of any number */
  kiln_value *computed; /* a scalar that stands for a number that is not known at load */
  const char *text;     /* a string, a name, or the class of an object or of a named tuple */
  pt_tensor *tensor;
  struct pt_value **items, **keys;
  size_t count;
  kiln_map *index;  /* of `keys` */
  const char *path; /* of a module, such as "layer1.0.conv2" */
} pt_value;

typedef struct pt_program {
  kiln_lowering op;
  kiln_arena *arena;
  kiln_map operators; /* filled on first use */
  kiln_missing missing;
  kiln_checks checks;
  const char *scope; /* names the nodes */
  size_t clock;
  size_t started; /* the clock when the model's own state had been made; 0 before */
  /* Within a branch or loop that only running decides, what was born before `barrier` must not
   * change. A change fails, and sets `interfered`. */
  size_t barrier;
  bool interfered;
  const char *raised;       /* the failure, if it is an exception that the program itself raises */
  bool old_division;        /* as before PyTorch 1.6, where integers divide to integers */
  bool exported;            /* by torch.export, which assumes that free sizes are not 1 */
  struct pt_guess *guesses; /* of the inputs, for a file that declares none; or NULL */
  size_t guess_count;
} pt_program;

pt_program kiln_pt_program(kiln_import *import, kiln_graph *graph);
/* Hands over the program's failure, or the list of its missing operators if it has any. */
kiln_status *kiln_pt_finish(pt_program *p);

/* Keeps `status` unless there was an earlier failure, and returns an unknown value. */
pt_value *kiln_pt_fail(pt_program *p, kiln_status *status);
static inline bool pt_failed(const pt_program *p) { return p->op.status != NULL; }
/* Charges the import for making `count` values. False after a failure. */
bool kiln_pt_spend(pt_program *p, size_t count);
/* Whether something that was born then may change now. Fails if not. */
bool kiln_pt_may_change(pt_program *p, size_t born);

/* ---- Values ---- */

pt_value *kiln_pt_new(pt_program *p, pt_kind kind);
pt_value *kiln_pt_bool(pt_program *p, bool truth);
pt_value *kiln_pt_int(pt_program *p, int64_t integer);
pt_value *kiln_pt_float(pt_program *p, double real);
/* Borrows `text`. */
pt_value *kiln_pt_text(pt_program *p, pt_kind kind, const char *text);
/* The number in a tensor of one element. */
pt_value *kiln_pt_number(pt_program *p, kiln_value *value);
pt_value *kiln_pt_sequence(pt_program *p, pt_kind kind, pt_value *const *items, size_t count);

static inline bool pt_is_number(const pt_value *v) {
  return v->kind == PT_BOOL || v->kind == PT_INT || v->kind == PT_FLOAT;
}
static inline bool pt_is_sequence(const pt_value *v) {
  return v->kind == PT_LIST || v->kind == PT_TUPLE;
}
static inline bool pt_is_known_int(const pt_value *v) { return v->kind == PT_INT && !v->computed; }
/* Such as "a tensor". */
const char *kiln_pt_kind_name(const pt_value *value);

void kiln_pt_append(pt_program *p, pt_value *list, pt_value *item);
/* The entries of dicts and objects. NULL if absent. */
pt_value *kiln_pt_get(pt_program *p, const pt_value *dict, const pt_value *key);
pt_value *kiln_pt_member(const pt_value *dict, const char *key);
void kiln_pt_put(pt_program *p, pt_value *dict, pt_value *key, pt_value *item);

/* The graph's value for a tensor, as it is now, or a scalar for a number. */
kiln_value *kiln_pt_read(pt_program *p, const pt_value *value);
/* Likewise, converted to `type`. */
kiln_value *kiln_pt_read_as(pt_program *p, const pt_value *value, kiln_type type);

/* ---- Element types, as c10::ScalarType numbers them ---- */

/* Fails, and gives float32, for one that Kiln lacks. */
kiln_type kiln_pt_type(pt_program *p, int64_t dtype);
int64_t kiln_pt_dtype(kiln_type type);

#endif
