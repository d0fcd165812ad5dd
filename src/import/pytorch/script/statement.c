/* Assignments, branches, loops and functions. */
#include "import/pytorch/branch.h"
#include "import/pytorch/script/frame.h"

static void execute(pt_frame *f, const pt_syntax *statement);

/* What a run leaves in a module is lost, which matters if the next would read it. */
static void set_attribute(pt_program *p, pt_value *object, const char *name, pt_value *value) {
  const pt_value *old = kiln_pt_member(object, name);
  if (old == value || !kiln_pt_may_change(p, object->born)) return;
  if (old && old->was_read && old->born < p->started && object->born < p->started)
    kiln_pt_fail(p, kiln_unsupported("'%s' reads its attribute '%s' and then changes it, but Kiln "
                                     "keeps no state between runs",
                                     p->scope, name));
  kiln_pt_put(p, object, kiln_pt_text(p, PT_STRING, name), value);
}

static void assign(pt_frame *f, const pt_syntax *target, pt_value *value) {
  pt_program *p = f->p;
  if (target->form == PT_VARIABLE) {
    f->variables[target->slot] = value;
  } else if (target->form == PT_ATTRIBUTE) {
    pt_value *object = kiln_pt_evaluate(f, target->children[0]);
    if (object->kind == PT_OBJECT) set_attribute(p, object, target->name, value);
  } else if (target->form == PT_NEW_TUPLE &&
             (value->kind == PT_UNKNOWN ||
              (pt_is_sequence(value) && value->count == target->count))) {
    for (size_t i = 0; i < target->count && kiln_pt_spend(p, 1); i++)
      assign(f, target->children[i], value->kind == PT_UNKNOWN ? value : value->items[i]);
  } else {
    kiln_pt_fail(p, kiln_invalid("'%s' unpacks %s with %zu items into %zu variables", p->scope,
                                 kiln_pt_kind_name(value), value->count, target->count));
  }
}

/* ---- Branches and loops that are not known at load ---- */

/* The variables that a branch or a loop hands on, as a tuple that can be read and assigned. */
typedef struct handover {
  pt_frame *frame;
  const pt_syntax *statement;
  pt_syntax variables;
} handover;

/* Marks in `found` the variables that the block's own statements assign. */
static void find_assigned(pt_frame *f, const pt_syntax *block, pt_syntax **found) {
  for (size_t i = 0; i < block->count && kiln_pt_spend(f->p, 1); i++) {
    const pt_syntax *statement = block->children[i];
    if (statement->form != PT_ASSIGN && statement->form != PT_DECLARE) continue;
    const bool several = statement->children[0]->form == PT_NEW_TUPLE;
    const pt_syntax *targets = several ? statement->children[0] : statement;
    for (size_t k = 0; k < (several ? targets->count : 1) && kiln_pt_spend(f->p, 1); k++)
      if (targets->children[k]->form == PT_VARIABLE)
        found[targets->children[k]->slot] = targets->children[k];
  }
}

/* A branch hands on what both sides assign, and a loop what it assigns that was there before. */
static handover handover_of(pt_frame *f, const pt_syntax *statement) {
  handover h = {f, statement, {PT_NEW_TUPLE}};
  const size_t count = f->variable_count;
  if (!kiln_pt_spend(f->p, count / 16)) return h;
  pt_syntax **last = KILN_NEW(f->p->arena, pt_syntax *, 2 * count + 1), **other = last + count;
  find_assigned(f, statement->children[statement->count - 1], last);
  if (statement->form == PT_IF) find_assigned(f, statement->children[1], other);
  for (size_t slot = 0; slot < count; slot++)
    if (last[slot] && (statement->form == PT_IF ? other[slot] != NULL : slot < statement->slot))
      KILN_APPEND(f->p->arena, h.variables.children, h.variables.count, last[slot]);
  return h;
}

static pt_value *run_side(pt_program *p, void *user, bool holds) {
  (void)p;
  const handover *h = user;
  execute(h->frame, h->statement->children[holds ? 1 : 2]);
  return kiln_pt_evaluate(h->frame, &h->variables);
}

static pt_value *run_body(pt_program *p, void *user, pt_value *iteration, pt_value *carried) {
  const handover *h = user;
  pt_frame *f = h->frame;
  const pt_syntax *loop = h->statement;
  assign(f, &h->variables, carried);
  if (loop->form == PT_FOR) assign(f, loop->children[0], iteration);
  execute(f, loop->children[loop->count - 1]);
  pt_value *go_on =
      loop->form == PT_FOR ? kiln_pt_bool(p, true) : kiln_pt_evaluate(f, loop->children[0]);
  pt_value *next = kiln_pt_sequence(p, PT_TUPLE, &go_on, 1);
  for (size_t i = 0; i < h->variables.count; i++)
    kiln_pt_append(p, next, kiln_pt_evaluate(f, h->variables.children[i]));
  return next;
}

static bool is_known(const pt_value *value) { return pt_is_number(value) && !value->computed; }

static void loop_at_run_time(pt_frame *f, const pt_syntax *loop, const pt_value *control) {
  handover h = handover_of(f, loop);
  pt_value *carried = kiln_pt_evaluate(f, &h.variables);
  const bool counts = loop->form == PT_FOR;
  if (f->p->missing.count) /* only to find the other operators that are missing */
    run_body(f->p, &h, kiln_pt_new(f->p, PT_UNKNOWN), carried);
  else
    assign(f, &h.variables,
           kiln_pt_loop(f->p, counts ? control : NULL, counts ? NULL : control, carried, run_body,
                        &h));
}

/* ---- Statements ---- */

static void branch(pt_frame *f, const pt_syntax *statement) {
  const pt_value *condition = kiln_pt_evaluate(f, statement->children[0]);
  if (is_known(condition)) {
    execute(f, statement->children[condition->real != 0 ? 1 : 2]);
    return;
  }
  handover h = handover_of(f, statement);
  assign(f, &h.variables, kiln_pt_branch(f->p, condition, run_side, &h));
}

static void for_loop(pt_frame *f, const pt_syntax *loop) {
  const pt_value *count = kiln_pt_evaluate(f, loop->children[1]->children[1]);
  if (!is_known(count)) loop_at_run_time(f, loop, count);
  for (int64_t i = 0; is_known(count) && i < count->integer && !pt_failed(f->p); i++) {
    assign(f, loop->children[0], kiln_pt_int(f->p, i));
    execute(f, loop->children[2]);
  }
}

static void while_loop(pt_frame *f, const pt_syntax *loop) {
  const pt_value *condition;
  while (is_known(condition = kiln_pt_evaluate(f, loop->children[0])) && condition->real != 0)
    execute(f, loop->children[1]);
  if (!is_known(condition)) loop_at_run_time(f, loop, condition);
}

static void with(pt_frame *f, const pt_syntax *statement) {
  pt_value *manager = kiln_pt_evaluate(f, statement->children[0]),
           *none = kiln_pt_new(f->p, PT_NONE);
  pt_value *const arguments[] = {manager, none, none, none};
  pt_value *entered =
      kiln_pt_call_method(f->in, "__enter__", kiln_pt_sequence(f->p, PT_TUPLE, arguments, 1));
  if (statement->count == 3) assign(f, statement->children[2], entered);
  execute(f, statement->children[1]);
  kiln_pt_call_method(f->in, "__exit__", kiln_pt_sequence(f->p, PT_TUPLE, arguments, 4));
}

static void execute(pt_frame *f, const pt_syntax *s) {
  /* clang-format off */
  if (kiln_pt_descend(f->in)) switch (s->form) {
    case PT_BLOCK:
      for (size_t i = 0; i < s->count && !pt_failed(f->p); i++) execute(f, s->children[i]);
      break;
    case PT_ASSIGN: assign(f, s->children[0], kiln_pt_evaluate(f, s->children[1])); break;
    case PT_DECLARE:
      if (s->count == 3) assign(f, s->children[0], kiln_pt_evaluate(f, s->children[2]));
      break;
    case PT_IF: branch(f, s); break;
    case PT_FOR: for_loop(f, s); break;
    case PT_WHILE: while_loop(f, s); break;
    case PT_WITH: with(f, s); break;
    case PT_RETURN: f->result = kiln_pt_evaluate(f, s->children[0]); break;
    default: kiln_pt_evaluate(f, s);
  }
  /* clang-format on */
  f->in->depth--;
}

pt_value *kiln_pt_invoke(pt_interpreter *in, const pt_syntax *function, const pt_value *arguments) {
  pt_program *p = in->p;
  const size_t parameters = function->count - 1;
  if (!kiln_pt_spend(p, parameters + function->slot / 16)) return kiln_pt_new(p, PT_UNKNOWN);
  pt_frame f = {in, p, KILN_NEW(p->arena, pt_value *, function->slot + 1), function->slot};
  for (size_t i = 0; i < KILN_MAX(parameters, arguments->count); i++) {
    const pt_syntax *parameter = function->children[i];
    if (i == parameters || (i >= arguments->count && parameter->count < 3))
      return kiln_pt_fail(p, kiln_invalid("%s takes %zu arguments, but gets %zu", function->name,
                                          parameters, arguments->count));
    assign(
        &f, parameter->children[0],
        i < arguments->count ? arguments->items[i] : kiln_pt_constant(in, parameter->children[2]));
  }
  execute(&f, function->children[parameters]);
  return f.result && !pt_failed(p) ? f.result : kiln_pt_new(p, pt_failed(p) ? PT_UNKNOWN : PT_NONE);
}
