/* Calls, the branches and loops that are made of functions, and nodes that only pass values on. */
#include "import/tensorflow/control.h"

static kiln_status *survey_function(kiln_tf_import *import, kiln_tf_vertex *caller,
                                    const char *name, int depth) {
  (void)caller;
  kiln_tf_body *body;
  if (depth > KILN_MAX_NESTING) return NULL;
  KILN_TRY(kiln_tf_function(import, name, &body));
  KILN_TRY(kiln_import_spend(import->base, 1 + body->count));
  for (size_t i = 0; i < body->count; i++) {
    kiln_tf_vertex *vertex = &body->vertices[i];
    if (vertex->op)
      KILN_TRY(kiln_tf_visit_callees(import, vertex, depth + 1, survey_function));
    else
      kiln_missing_add(&import->missing, "TensorFlow", vertex->message->op);
  }
  return NULL;
}

kiln_status *kiln_tf_survey(kiln_tf_import *import, kiln_tf_vertex *vertex) {
  return kiln_tf_visit_callees(import, vertex, 0, survey_function);
}

static kiln_tf_body *function_named(kiln_lowering *op, const char *name) {
  kiln_tf_body *body;
  return kiln_failed(op, kiln_tf_function(kiln_tf_import_of(op), name, &body)) ? NULL : body;
}

static kiln_tf_body *function_in(kiln_lowering *op, const char *attribute) {
  const tf_value *value = kiln_tf_attr_of_kind(op, attribute, KILN__TF__VALUE__KIND_FUNC);
  if (!value)
    kiln_failed(op, kiln_invalid("attribute '%s' is missing; expected a function", attribute));
  return value ? function_named(op, value->func->name) : NULL;
}

/* The names that TensorFlow gives to calls say nothing, so they are left out of those within. */
static const char *prefix_for(const kiln_lowering *op) {
  const char *name = op->node.name, *slash = strrchr(name, '/'), *last = slash ? slash + 1 : name;
  const bool plain = strstr(last, "PartitionedCall") != NULL;
  return kiln_arena_printf(op->import->scratch, "%.*s%s",
                           (int)(plain ? (size_t)(last - name) : strlen(name)), name,
                           plain ? "" : "/");
}

static kiln_status *run_function(kiln_tf_scope *scope, kiln_tf_body *body,
                                 kiln_value *const *arguments, kiln_value **results) {
  KILN_TRY(kiln_import_spend(scope->import->base, 1 + body->argument_count + body->result_count));
  for (size_t i = 0; i < body->argument_count; i++)
    kiln_tf_define(scope, (kiln_tf_edge){&body->vertices[i]}, arguments[i]);
  for (size_t i = body->argument_count; body->has_effect && i < body->count; i++)
    if (body->vertices[i].has_effect) KILN_TRY(kiln_tf_run(scope, &body->vertices[i]));
  for (size_t i = 0; i < body->result_count; i++)
    KILN_TRY(kiln_tf_fetch(scope, body->results[i], &results[i]));
  return NULL;
}

/* `body` is NULL after a failure. */
static void call(kiln_lowering *op, kiln_tf_body *body, kiln_value *const *arguments,
                 int argument_count, kiln_value **results, int result_count) {
  kiln_tf_scope scope = kiln_tf_inner_scope(op);
  if (!body || op->status) return;
  scope.outer = NULL;
  scope.prefix = prefix_for(op);
  if (body->argument_count != (size_t)argument_count || body->result_count != (size_t)result_count)
    kiln_failed(
        op, kiln_invalid("function '%s' takes %zu tensors and gives %zu; expected %d and %d",
                         body->function->signature->name, body->argument_count, body->result_count,
                         argument_count, result_count));
  else
    op->status = run_function(&scope, body, arguments, results);
}

static void lower_call(kiln_lowering *op) {
  const bool direct = kiln_tf_operator_of(op) == &kiln_tf_direct_call;
  call(op, direct ? function_named(op, op->type) : function_in(op, "f"), op->node.inputs,
       op->node.input_count, op->node.outputs, op->node.output_count);
}

const kiln_tf_operator kiln_tf_direct_call = {"",         0,  KILN_VARIADIC,
                                              lower_call, "", .flags = KILN_TF_FORWARDS};

/* ---- Branches ---- */

static void call_branch(kiln_lowering *op, kiln_tf_body *body, kiln_value **results) {
  call(op, body, op->node.inputs + 1, op->node.input_count - 1, results, op->node.output_count);
}

static void build_if_branch(kiln_lowering *op, void *user, bool holds, kiln_value **results) {
  (void)user;
  call_branch(op, function_in(op, holds ? "then_branch" : "else_branch"), results);
}

static void lower_if(kiln_lowering *op) {
  kiln_tf_build_if(op, op->node.inputs[0], build_if_branch, NULL, op->node.outputs,
                   op->node.output_count);
}

/* The branches from `begin` to `end` are halved until one is left. */
static void choose_case(kiln_lowering *op, kiln_range branches, kiln_value **results);

static void build_half(kiln_lowering *op, void *user, bool holds, kiln_value **results) {
  const kiln_range *all = user;
  const size_t middle = (all->begin + all->end) / 2;
  choose_case(op, holds ? (kiln_range){all->begin, middle} : (kiln_range){middle, all->end},
              results);
}

/* An index out of range takes the last branch. */
static void choose_case(kiln_lowering *op, kiln_range branches, kiln_value **results) {
  if (branches.end - branches.begin == 1) {
    call_branch(op, function_named(op, kiln_tf_list(op, "branches")->func[branches.begin]->name),
                results);
    return;
  }
  const size_t middle = (branches.begin + branches.end) / 2;
  kiln_value *index = kiln_tf_read(op, op->node.inputs[0]);
  kiln_value *early = BUILD(op, "Less", index, kiln_build_scalar_like(op, index, (double)middle));
  kiln_value *counted = BUILD(op, "GreaterOrEqual", index, kiln_build_scalar_like(op, index, 0));
  kiln_tf_build_if(op, BUILD(op, "And", early, counted), build_half, &branches, results,
                   op->node.output_count);
}

static void lower_case(kiln_lowering *op) {
  const size_t count = kiln_tf_list(op, "branches")->n_func;
  if (count)
    choose_case(op, (kiln_range){0, count}, op->node.outputs);
  else
    kiln_failed(op, kiln_invalid("has no branches; expected at least one"));
}

/* ---- Loops ---- */

static kiln_value *test_loop(kiln_lowering *op, void *user, kiln_value *const *state) {
  (void)user;
  kiln_value *result = NULL;
  call(op, function_in(op, "cond"), state, op->node.input_count, &result, 1);
  return result;
}

static void step_loop(kiln_lowering *op, void *body, kiln_value *const *state, kiln_value **next) {
  call(op, body, state, op->node.input_count, next, op->node.input_count);
}

/* A body passes on all that it captures, weights included, which must stay constants. */
static bool passes_through(const kiln_tf_body *body, size_t index) {
  enum { MAX_IDENTITIES = 8 };
  if (index >= body->result_count || index >= body->argument_count) return false;
  const kiln_tf_vertex *vertex = body->results[index].from;
  for (int i = 0; i < MAX_IDENTITIES && kiln_tf_is(vertex, "Identity") && vertex->data_count; i++)
    vertex = vertex->inputs[0].from;
  return vertex == &body->vertices[index];
}

static void lower_while(kiln_lowering *op) {
  const int count = op->node.input_count;
  kiln_tf_body *body = function_in(op, "body");
  if (count != op->node.output_count)
    kiln_failed(
        op, kiln_invalid("has %d inputs; expected %d, as in 'T'", count, op->node.output_count));
  if (!body || op->status) return;
  bool *fixed = KILN_NEW(op->import->scratch, bool, (size_t)count);
  for (int i = 0; i < count; i++) {
    fixed[i] = passes_through(body, (size_t)i);
    op->node.outputs[i] = op->node.inputs[i];
  }
  kiln_tf_build_while(op, &(kiln_tf_loop){count, test_loop, step_loop, fixed, body},
                      op->node.outputs);
}

/* ---- Passing values on ---- */

static void lower_identity(kiln_lowering *op) {
  for (int i = 0; i < KILN_MIN(op->node.input_count, op->node.output_count); i++)
    op->node.outputs[i] = op->node.inputs[i];
}

static void lower_placeholder(kiln_lowering *op) {
  kiln_failed(op, kiln_invalid("the outputs need this placeholder, but it is not an input"));
}

/* clang-format off */
#define PASSES(name, attrs) {name, 1, 1, lower_identity, "", attrs, .flags = KILN_TF_FORWARDS}
#define CALLS(name) \
  {name, 0, KILN_VARIADIC, lower_call, "", "config config_proto executor_type f", "output*Tout", KILN_TF_FORWARDS}
#define BRANCHES(name, lower, attrs) \
  {name, 1, KILN_VARIADIC, lower, "If", attrs " output_shapes", "output*Tout", KILN_TF_TAKES_RESOURCES}
#define LOOPS(name) \
  {name, 0, KILN_VARIADIC, lower_while, "Loop", "body cond output_shapes parallel_iterations", \
   "output*T", KILN_TF_TAKES_RESOURCES}
/* clang-format on */

enum { ORDERS = KILN_TF_FORWARDS | KILN_TF_NO_OUTPUTS };

const kiln_tf_operator kiln_tf_call_operators[] = {
    BRANCHES("Case", lower_case, "branches"),
    BRANCHES("If", lower_if, "else_branch then_branch"),
    BRANCHES("StatelessCase", lower_case, "branches"),
    BRANCHES("StatelessIf", lower_if, "else_branch then_branch"),
    CALLS("PartitionedCall"),
    CALLS("StatefulPartitionedCall"),
    LOOPS("StatelessWhile"),
    LOOPS("While"),
    PASSES("CheckNumerics", "message"),
    PASSES("CheckNumericsV2", "message"),
    PASSES("DeepCopy", NULL),
    PASSES("EnsureShape", "shape"),
    PASSES("GuaranteeConst", NULL),
    PASSES("Identity", NULL),
    PASSES("PlaceholderWithDefault", "shape"),
    PASSES("PreventGradient", "message"),
    PASSES("RefIdentity", NULL),
    PASSES("Snapshot", NULL),
    PASSES("StopGradient", NULL),
    {"Assert", 1, KILN_VARIADIC, lower_identity, "", "summarize", .flags = ORDERS},
    {"IdentityN", 0, KILN_VARIADIC, lower_identity, "", NULL, "output*T", KILN_TF_FORWARDS},
    {"NoOp", 0, 0, lower_identity, "", .flags = ORDERS},
    {"Placeholder", 0, 0, lower_placeholder, "", "shape"},
    {"PlaceholderV2", 0, 0, lower_placeholder, "", "shape"},
    {"Print", 1, KILN_VARIADIC, lower_identity, "", "first_n message summarize",
     .flags = KILN_TF_FORWARDS},
    {"PrintV2", 1, 1, lower_identity, "", "end output_stream", .flags = ORDERS},
    {0},
};
