#include "import/pytorch/script/arguments.h"

#include "import/pytorch/ports.h"
#include "import/pytorch/tensor.h"

enum { FIX_NONE, FIX_ALL_BUT_BATCH, FIX_ALL };

/* The commonest first. */
static const int likely_ranks[] = {4, 2, 3, 1, 5};

typedef struct pt_leaf {
  const char *name;
  pt_value *value;    /* in this run; filled in once the hints are matched */
  kiln_type number;   /* KILN_UNDEFINED for a tensor */
  pt_value *fallback; /* if it need not be an input */
  const pt_stored *example;
  bool follows_example; /* in its sizes */
} pt_leaf;

typedef struct walk {
  pt_interpreter *in;
  pt_program *p;
  const pt_syntax *forward;
  pt_leaf *leaves;
  size_t count;
} walk;

/* ---- From the parameters' types to leaves ---- */

static pt_value *describe(walk *w, const pt_syntax *type, const pt_value *example, const char *name,
                          pt_value *fallback);

static const char *part_name(walk *w, const char *name, size_t index) {
  return kiln_arena_printf(w->p->arena, "%s.%zu", name, index);
}

static bool names_parameter(const walk *w, const char *name) {
  for (size_t i = 1; i + 1 < w->forward->count; i++)
    if (kiln_is(w->forward->children[i]->children[0]->name, name)) return true;
  return false;
}

static pt_value *ask_for_hints(walk *w, const char *name, const char *what) {
  return kiln_pt_fail(w->p,
                      kiln_invalid("the file does not say what %s the argument '%s' has: name "
                                   "each with --input or --shape, or in config.pbtxt",
                                   what, name));
}

static pt_value *describe_dict(walk *w, const pt_syntax *type, const pt_value *example,
                               const char *name) {
  const kiln_model_options *options = w->p->op.import->options;
  const bool alone = w->forward->count == 3 || !example;
  pt_value *dict = kiln_pt_new(w->p, PT_DICT);
  for (size_t i = 0; i < (example ? example->count : options->input_count); i++) {
    pt_value *key =
        example ? example->keys[i] : kiln_pt_text(w->p, PT_STRING, options->inputs[i].name);
    if (!example && (!*key->text || (names_parameter(w, key->text) && !kiln_is(key->text, name))))
      continue;
    const char *part = key->kind != PT_STRING ? part_name(w, name, i)
                       : alone                ? key->text
                               : kiln_arena_printf(w->p->arena, "%s.%s", name, key->text);
    kiln_pt_put(w->p, dict, key, describe(w, type, example ? example->items[i] : NULL, part, NULL));
  }
  return dict->count ? dict : ask_for_hints(w, name, "keys");
}

static pt_value *describe_sequence(walk *w, const pt_syntax *type, const pt_value *example,
                                   const char *name) {
  const size_t hints = w->p->op.import->options->input_count;
  const bool is_list = kiln_is(type->children[0]->name, "List");
  const size_t count = !is_list  ? type->count - 1
                       : example ? example->count
                                 : hints - KILN_MIN(hints, w->count);
  pt_value *list = kiln_pt_new(w->p, is_list ? PT_LIST : PT_TUPLE);
  for (size_t i = 0; i < count && !pt_failed(w->p); i++)
    kiln_pt_append(w->p, list,
                   describe(w, type->children[is_list ? 1 : 1 + i],
                            example && i < example->count ? example->items[i] : NULL,
                            part_name(w, name, i), NULL));
  return count ? list : ask_for_hints(w, name, "items");
}

static pt_value *describe_named_tuple(walk *w, const pt_syntax *class, const pt_value *example) {
  const pt_syntax *fields = class->children[0];
  pt_value *tuple = kiln_pt_new(w->p, PT_TUPLE);
  for (size_t i = 0; i < fields->count && fields->children[i]->form == PT_DECLARE; i++) {
    pt_syntax *const *field = fields->children[i]->children;
    kiln_pt_put(w->p, tuple, kiln_pt_text(w->p, PT_STRING, field[0]->name),
                describe(w, field[1], example && i < example->count ? example->items[i] : NULL,
                         field[0]->name, NULL));
  }
  return tuple;
}

static pt_value *describe_nested(walk *w, const pt_syntax *type, const pt_value *example,
                                 const char *name) {
  const char *generic =
      type->form == PT_SUBSCRIPT && type->count > 1 ? type->children[0]->name : "";
  if (kiln_is(generic, "Dict"))
    return describe_dict(w, type->children[type->count - 1],
                         example && example->kind == PT_DICT ? example : NULL, name);
  if (kiln_is(generic, "List") || kiln_is(generic, "Tuple"))
    return describe_sequence(w, type, example, name);
  const pt_value *full_name = type->form == PT_ATTRIBUTE ? kiln_pt_constant(w->in, type) : NULL;
  const pt_syntax *class =
      full_name && full_name->kind == PT_NAME ? kiln_pt_definition(w->in, full_name->text) : NULL;
  if (class && class->form == PT_CLASS && class->count == 2 &&
      kiln_is(class->children[1]->name, "NamedTuple"))
    return describe_named_tuple(w, class, example);
  return kiln_pt_fail(w->p,
                      kiln_unsupported("the argument '%s' has no default; expected tensors and "
                                       "numbers, in tuples, lists or dicts",
                                       name));
}

static pt_value *describe(walk *w, const pt_syntax *type, const pt_value *example, const char *name,
                          pt_value *fallback) {
  if (type->form == PT_SUBSCRIPT && type->count == 2 &&
      kiln_is(type->children[0]->name, "Optional")) {
    type = type->children[1];
    if (!fallback) fallback = kiln_pt_new(w->p, PT_NONE);
  }
  const kiln_type number = kiln_is(type->name, "int")     ? KILN_INT64
                           : kiln_is(type->name, "float") ? KILN_FLOAT64
                           : kiln_is(type->name, "bool")  ? KILN_BOOL
                                                          : KILN_UNDEFINED;
  if (!kiln_pt_spend(w->p, 16 + kiln_name_cost(name))) return kiln_pt_new(w->p, PT_UNKNOWN);
  if (number || kiln_is(type->name, "Tensor")) {
    const pt_leaf leaf = {name, kiln_pt_new(w->p, PT_UNKNOWN), number, fallback,
                          example && example->tensor ? example->tensor->stored : NULL};
    KILN_APPEND(w->p->arena, w->leaves, w->count, leaf);
    return leaf.value;
  }
  if (fallback && !example) return fallback;
  if (++w->in->depth > KILN_MAX_NESTING)
    kiln_pt_fail(w->p, kiln_unsupported("the arguments nest too deep"));
  pt_value *nested = describe_nested(w, type, example, name);
  w->in->depth--;
  return nested;
}

/* ---- From leaves to inputs ---- */

static pt_guess first_guess(pt_program *p, const pt_leaf *leaf, const kiln_tensor_info *hint) {
  const pt_stored *example = leaf->example;
  pt_guess guess = {KILN_FLOAT32, likely_ranks[0]};
  for (int axis = 0; axis < KILN_MAX_RANK; axis++) guess.sizes[axis] = -1;
  if (leaf->number) guess = (pt_guess){leaf->number, .knows_type = true, .knows_rank = true};
  if (example) {
    guess.type = kiln_pt_type(p, example->dtype);
    guess.rank = example->rank;
    guess.knows_type = guess.knows_rank = true;
  }
  if (hint && hint->type != KILN_UNDEFINED) {
    guess.type = hint->type;
    guess.knows_type = true;
  }
  if (hint && hint->rank >= 0) {
    guess.rank = hint->rank;
    guess.knows_rank = true;
    memcpy(guess.sizes, hint->shape, sizeof guess.sizes);
  }
  return guess;
}

static void add_input(pt_program *p, pt_arguments *a, size_t position,
                      const kiln_tensor_info *hint) {
  pt_leaf *leaf = &a->leaves[position];
  pt_guess *guess = &a->guesses[position];
  const bool hinted = hint && hint->rank >= 0;
  leaf->follows_example = leaf->example && !hinted;
  kiln_fact fact = {guess->type, {guess->rank}};
  for (int axis = 0; axis < guess->rank; axis++) {
    const bool fixed =
        leaf->follows_example && a->fixed > (axis == 0 ? FIX_ALL_BUT_BATCH : FIX_NONE);
    const int64_t size = fixed ? leaf->example->sizes[axis] : guess->sizes[axis];
    fact.shape.dims[axis] =
        size >= 0 ? kiln_dim_of(size)
                  : kiln_dim_symbol(p->op.graph->symbols, hinted ? hint->dim_names[axis] : NULL);
  }
  pt_value *input = kiln_pt_add_input(p, leaf->name, position, &fact, hint);
  if (pt_failed(p)) return;
  guess->input = input->tensor->value;
  input->tensor->origin = guess;
  *leaf->value =
      leaf->number ? *kiln_pt_number(p, kiln_pt_read_as(p, input, leaf->number)) : *input;
}

pt_value *kiln_pt_make_arguments(pt_interpreter *in, pt_arguments *a, pt_value *module,
                                 const pt_syntax *forward, const pt_value *examples) {
  pt_program *p = in->p;
  walk w = {in, p, forward};
  pt_value *arguments = kiln_pt_sequence(p, PT_TUPLE, &module, 1);
  for (size_t i = 1; i + 1 < forward->count && !pt_failed(p); i++) {
    const pt_syntax *parameter = forward->children[i];
    kiln_pt_append(
        p, arguments,
        describe(&w, parameter->children[1],
                 examples && i <= examples->count ? examples->items[i - 1] : NULL,
                 parameter->children[0]->name,
                 parameter->count == 3 ? kiln_pt_constant(in, parameter->children[2]) : NULL));
  }
  if (pt_failed(p)) return arguments;

  pt_ports ports = {KILN_NEW(p->arena, const char *, w.count + 1), w.count};
  for (size_t i = 0; i < w.count; i++) ports.names[i] = w.leaves[i].name;
  const kiln_tensor_info **hints = kiln_pt_match_hints(p, &ports, true);
  const bool first_run = !a->guesses || a->count != w.count;
  if (first_run) a->guesses = KILN_NEW(p->arena, pt_guess, w.count + 1);
  a->leaves = w.leaves;
  p->guesses = a->guesses;
  p->guess_count = a->count = w.count;
  for (size_t i = 0; i < w.count; i++) {
    const pt_leaf *leaf = &w.leaves[i];
    pt_guess *guess = &a->guesses[i];
    if (first_run) *guess = first_guess(p, leaf, hints[i]);
    guess->revised = false;
    guess->input = NULL;
    if (hints[i] || leaf->example || !leaf->fallback) {
      add_input(p, a, i, hints[i]);
    } else {
      *leaf->value = *leaf->fallback;
      guess->knows_rank = true;
    }
  }
  return arguments;
}

/* ---- Between runs ---- */

bool kiln_pt_arguments_revised(const pt_arguments *a) {
  for (size_t i = 0; i < a->count; i++)
    if (a->guesses[i].revised) return true;
  return false;
}

bool kiln_pt_guess_again(pt_arguments *a) {
  bool changed = false, has_examples = false;
  for (size_t i = 0; i < a->count; i++) {
    has_examples |= a->leaves[i].follows_example;
    if (a->guesses[i].knows_rank || a->ranks_tried + 1 == KILN_COUNT(likely_ranks)) continue;
    a->guesses[i].rank = likely_ranks[a->ranks_tried + 1];
    changed = true;
  }
  a->ranks_tried += changed;
  if (changed || !has_examples || a->fixed == FIX_ALL) return changed;
  a->fixed++;
  return true;
}

kiln_status *kiln_pt_check_arguments(const pt_arguments *a) {
  for (size_t i = 0; i < a->count; i++) {
    const char *name = a->leaves[i].name;
    if (a->guesses[i].knows_rank) continue;
    return kiln_invalid(
        "TorchScript does not say what type and shape the input '%s' has: give them "
        "with --input %s=FILE.npy or --shape %s=SIZE,SIZE, or as an `input` with "
        "data_type and dims in config.pbtxt",
        name, name, name);
  }
  return NULL;
}
