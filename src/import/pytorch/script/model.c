/* From a TorchScript file to a graph. */
#include "base/log.h"
#include "import/pytorch/aten/aten.h"
#include "import/pytorch/file/checkpoint.h"
#include "import/pytorch/file/pickle.h"
#include "import/pytorch/ports.h"
#include "import/pytorch/pytorch.h"
#include "import/pytorch/script/arguments.h"

/* Each run may spend the whole budget, but their memory adds up, so together they have a limit too.
 */
enum { MAX_RUNS = 16, MAX_BUDGETS = 3 };

typedef struct script {
  kiln_import *import;
  pt_archive *archive;
  kiln_map files;
  pt_arguments arguments;
  bool lacks_operators, ran_through; /* in the last run */
} script;

/* `built` alternates objects and their states. */
static void restore(pt_interpreter *in, const pt_value *built) {
  for (size_t i = 0; i < built->count && !pt_failed(in->p); i += 2) {
    pt_value *object = built->items[i];
    const pt_value *state = built->items[i + 1];
    const pt_syntax *setter = kiln_pt_class_member(in, object, "__setstate__");
    if (setter && setter->form == PT_FUNCTION)
      kiln_pt_invoke(in, setter, kiln_pt_sequence(in->p, PT_TUPLE, built->items + i, 2));
    else if (state->kind == PT_DICT && kiln_pt_spend(in->p, state->count))
      for (size_t k = 0; k < state->count; k++)
        kiln_pt_put(in->p, object, state->keys[k], state->items[k]);
  }
}

static const pt_value *examples_of(pt_program *p, pt_archive *archive) {
  if (!kiln_pt_has_entry(archive, "traced_inputs.pkl")) return NULL;
  return kiln_pt_member(kiln_pt_unpickle(p, archive, "traced_inputs", NULL), "forward");
}

/* A file's version rises only with the operators in it whose meaning has changed. */
static bool has_old_division(pt_program *p, pt_archive *archive) {
  pt_bytes version = {0};
  kiln_status *status = kiln_pt_has_entry(archive, "version")
                            ? kiln_pt_read_entry(archive, "version", &version)
                            : NULL;
  if (status) kiln_pt_fail(p, status);
  return version.size == 2 && version.data[0] < '4' && version.data[1] == '\n';
}

static void run_forward(script *s, pt_program *p) {
  pt_interpreter in = {p, s->archive, &s->files};
  pt_value *built = kiln_pt_new(p, PT_LIST);
  p->old_division = has_old_division(p, s->archive);
  in.constants = kiln_pt_unpickle(p, s->archive, "constants", built);
  pt_value *module = kiln_pt_unpickle(p, s->archive, "data", built);
  const pt_value *examples = examples_of(p, s->archive);
  restore(&in, built);
  module->path = "";
  p->started = p->clock;
  const pt_syntax *forward = kiln_pt_class_member(&in, module, "forward");
  if (!forward || forward->form != PT_FUNCTION) {
    kiln_pt_fail(p, kiln_invalid("expected a module with a method `forward`, not %s",
                                 kiln_pt_kind_name(module)));
    return;
  }
  if (kiln_pt_class_member(&in, module, "__forward_hooks__") ||
      kiln_pt_class_member(&in, module, "__forward_pre_hooks__"))
    kiln_pt_fail(p, kiln_unsupported("the outermost module has hooks; wrap it in another module"));
  const pt_value *arguments = kiln_pt_make_arguments(&in, &s->arguments, module, forward, examples);
  kiln_pt_add_outputs(p, kiln_pt_invoke(&in, forward, arguments));
}

static kiln_status *fill(void *context, kiln_graph *graph) {
  script *s = context;
  pt_program p = kiln_pt_program(s->import, graph);
  run_forward(s, &p);
  s->ran_through = !pt_failed(&p);
  s->lacks_operators = p.missing.count != 0;
  KILN_TRY(kiln_pt_finish(&p));
  if (kiln_pt_arguments_revised(&s->arguments))
    return kiln_invalid("the inputs' shapes do not settle");
  return kiln_pt_check_arguments(&s->arguments);
}

/* A guess that nothing bore out may be the cause of the last run's failure. */
static kiln_status *explain(const pt_arguments *arguments, kiln_status *failure) {
  kiln_status *undescribed = kiln_pt_check_arguments(arguments);
  if (undescribed)
    failure =
        kiln_status_wrap(failure, "%s. Without them it fails", kiln_status_message(undescribed));
  kiln_status_free(undescribed);
  return failure;
}

static kiln_status *run_until_settled(script *s) {
  kiln_import *import = s->import;
  const size_t budget = import->budget;
  size_t spent = 0;
  for (int run = 1;; run++) {
    import->budget = budget;
    kiln_status *status = kiln_import_graph(import, KILN_DEFAULT_SIGNATURE, fill, s);
    spent += budget - import->budget;
    if (!status || s->lacks_operators || run == MAX_RUNS || spent / MAX_BUDGETS >= budget ||
        kiln_status_code(status) == KILN_RESOURCE_EXHAUSTED)
      return status;
    if (!kiln_pt_arguments_revised(&s->arguments) && !kiln_pt_guess_again(&s->arguments)) {
      return s->ran_through ? status : explain(&s->arguments, status);
    }
    kiln_status_free(status);
  }
}

static kiln_status *import_model(kiln_import *import) {
  script s = {import, .files.arena = import->scratch};
  if (!kiln_pt_is_zip(import->data, import->bytes)) return kiln_pt_refuse_checkpoint(import, NULL);
  KILN_TRY(kiln_pt_open(import, NULL, NULL, &s.archive));
  if (kiln_pt_has_entry(s.archive, "archive_format")) { /* with its entries in another order */
    import->format = kiln_pt2_importer.format;
    return kiln_pt2_importer.import(import);
  }
  if (!kiln_pt_has_entry(s.archive, "constants.pkl"))
    return kiln_pt_refuse_checkpoint(import, s.archive);
  KILN_TRY(run_until_settled(&s));
  if (s.arguments.fixed)
    kiln_log(import->log, KILN_LOG_WARNING,
             "the model needs known sizes, so its inputs keep those that it was traced with; give "
             "others with --shape or in config.pbtxt");
  return NULL;
}

static bool recognises(const kiln_import *import) {
  return kiln_pt_is_zip(import->data, import->bytes) || kiln_pt_is_bare_checkpoint(import);
}

const kiln_importer kiln_torchscript_importer = {.format = "torchscript",
                                                 .recognises = recognises,
                                                 .import = import_model,
                                                 .list_operators = kiln_aten_list_operators};
