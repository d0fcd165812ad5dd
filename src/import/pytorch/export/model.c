/* From a file that torch.export.save wrote to a graph: the archive, and the program's signature. */
#include "import/pytorch/aten/aten.h"
#include "import/pytorch/export/graph.h"
#include "import/pytorch/export/guards.h"
#include "import/pytorch/ports.h"
#include "import/pytorch/pytorch.h"

#define OLD_PROGRAM "serialized_exported_program.json"

/* ---- Inputs ---- */

/* A symbol is written as Symbol('s0', ...), and a size that follows from one as a formula. */
static kiln_dim read_size(pt_program *p, const kiln_json *size) {
  static const char symbol[] = "Symbol('";
  const kiln_json *choice = kiln_pt_choice(p, size);
  if (pt_chose(choice, "as_int")) return kiln_dim_of(kiln_pt_json_int(p, choice));
  const char *name = kiln_pt_json_text(p, kiln_pt_field(p, choice, "expr_str"));
  if (strncmp(name, symbol, strlen(symbol)) == 0) {
    name += strlen(symbol);
    name = kiln_arena_printf(p->arena, "%.*s", (int)strcspn(name, "'"), name);
  }
  return kiln_dim_symbol(p->op.graph->symbols, strchr(name, '(') ? NULL : name);
}

static pt_value *add_input(pt_program *p, const kiln_json *graph, const kiln_json *arg,
                           size_t position, const kiln_tensor_info *hint) {
  const char *name = kiln_pt_referent(arg);
  kiln_fact fact = {pt_chose(arg, "as_sym_float")  ? KILN_FLOAT64
                    : pt_chose(arg, "as_sym_bool") ? KILN_BOOL
                                                   : KILN_INT64};
  if (!pt_chose(arg, "as_tensor"))
    return kiln_pt_number(p, kiln_pt_read(p, kiln_pt_add_input(p, name, position, &fact, hint)));
  const kiln_json *all = kiln_pt_field(p, graph, "tensor_values"),
                  *meta = kiln_pt_field(p, all, name);
  kiln_pt_spend(p, all->count / 64);
  fact.type = kiln_pt_type(p, kiln_pt_json_dtype(p, kiln_pt_field(p, meta, "dtype")));
  for (const kiln_json *size = kiln_pt_field(p, meta, "sizes")->first; size; size = size->next) {
    if (fact.shape.rank == KILN_MAX_RANK)
      return kiln_pt_fail(
          p, kiln_unsupported("input '%s' has more than %d axes", name, KILN_MAX_RANK));
    fact.shape.dims[fact.shape.rank++] = read_size(p, size);
  }
  return pt_failed(p) ? kiln_pt_new(p, PT_UNKNOWN)
                      : kiln_pt_add_input(p, name, position, &fact, hint);
}

/* NULL unless `spec` is an input that the caller gives, and that export has not made a constant. */
static const kiln_json *user_input(pt_program *p, const kiln_json *spec) {
  const kiln_json *arg =
      pt_chose(spec, "user_input") ? kiln_pt_choice(p, kiln_pt_field(p, spec, "arg")) : NULL;
  return arg && kiln_pt_referent(arg) ? arg : NULL;
}

static pt_value *lifted_input(pt_program *p, const kiln_json *spec, const pt_value *tensors) {
  const kiln_json *key =
      kiln_json_member(spec, kiln_arena_printf(p->arena, "%s_name", spec->key.data));
  if (!key) return kiln_pt_new(p, PT_NONE); /* a constant, which each node that reads it repeats */
  pt_value *tensor = kiln_pt_member(tensors, kiln_pt_json_text(p, key));
  return tensor ? tensor
                : kiln_pt_fail(
                      p, kiln_invalid("the archive has no tensor '%s'", kiln_pt_json_text(p, key)));
}

static pt_value *make_inputs(pt_program *p, const kiln_json *graph, const kiln_json *specs,
                             const pt_value *tensors) {
  pt_ports ports = {0};
  for (const kiln_json *spec = specs->first; spec; spec = spec->next) {
    const kiln_json *arg = user_input(p, kiln_pt_choice(p, spec));
    if (arg) KILN_APPEND(p->arena, ports.names, ports.count, kiln_pt_referent(arg));
  }
  const kiln_tensor_info **hints = kiln_pt_match_hints(p, &ports, false);
  pt_value *inputs = kiln_pt_new(p, PT_TUPLE);
  size_t position = 0;
  for (const kiln_json *spec = specs->first; spec && kiln_pt_spend(p, 1); spec = spec->next) {
    const kiln_json *choice = kiln_pt_choice(p, spec), *arg = user_input(p, choice);
    kiln_pt_append(p, inputs,
                   arg ? add_input(p, graph, arg, position, hints[position])
                       : lifted_input(p, choice, tensors));
    position += arg != NULL;
  }
  return inputs;
}

/* ---- Outputs ---- */

static pt_value *user_outputs(pt_program *p, const kiln_json *specs, const pt_value *results) {
  pt_value *outputs = kiln_pt_new(p, PT_TUPLE);
  size_t i = 0;
  for (const kiln_json *spec = specs->first; spec && i < results->count; spec = spec->next, i++) {
    const kiln_json *choice = kiln_pt_choice(p, spec);
    if (pt_chose(choice, "user_output"))
      kiln_pt_append(p, outputs, results->items[i]);
    else if (!pt_chose(choice, "user_input_mutation") && !pt_chose(choice, "token"))
      kiln_pt_fail(p, kiln_unsupported(
                          "the program has a %s, as happens in a model that was exported without "
                          "calling eval(), but Kiln keeps no state between runs and does not train",
                          choice->key.data));
  }
  return outputs;
}

typedef struct nesting {
  const kiln_json *named_tuples;
  const pt_value *leaves;
  size_t next;
} nesting;

/* The first of a container's keys, if it has any. Those of a dict are JSON within the JSON. */
static const kiln_json *first_key(pt_program *p, const nesting *n, const kiln_json *context) {
  if (context && context->kind == KILN_JSON_STRING && *context->text.data == '[')
    context = kiln_pt_parse_json(p, context->text.data, context->text.size);
  else if (context && context->kind == KILN_JSON_STRING)
    context =
        kiln_json_member(kiln_json_member(n->named_tuples, context->text.data), "field_names");
  return context ? context->first : NULL;
}

/* Puts the outputs back into the containers that the model returned them in, for their keys. */
static pt_value *nest(pt_program *p, nesting *n, const kiln_json *spec) {
  if (!kiln_json_member(spec, "type"))
    return n->next < n->leaves->count ? n->leaves->items[n->next++] : kiln_pt_new(p, PT_NONE);
  const kiln_json *key = first_key(p, n, kiln_json_member(spec, "context"));
  const kiln_json *children = kiln_pt_field(p, spec, "children_spec");
  size_t keys = 0;
  for (const kiln_json *k = key; k && k->kind == KILN_JSON_STRING; k = k->next) keys++;
  pt_value *container = kiln_pt_new(p, keys == children->count ? PT_DICT : PT_TUPLE);
  for (const kiln_json *child = children->first; child && kiln_pt_spend(p, 1);
       child = child->next) {
    if (container->kind == PT_TUPLE || !key) {
      kiln_pt_append(p, container, nest(p, n, child));
      continue;
    }
    kiln_pt_put(p, container, kiln_pt_text(p, PT_STRING, key->text.data), nest(p, n, child));
    key = key->next;
  }
  return container;
}

static const pt_value *nested(pt_program *p, const kiln_json *module, const pt_value *outputs) {
  const kiln_json *calls = kiln_json_member(module, "module_call_graph");
  const kiln_json *text =
      kiln_json_member(kiln_json_member(calls ? calls->first : NULL, "signature"), "out_spec");
  if (!text || text->kind != KILN_JSON_STRING) return outputs;
  const kiln_json *spec =
      kiln_pt_parse_json(p, text->text.data, text->text.size); /* [version, tree] */
  nesting n = {kiln_json_member(module, "treespec_namedtuple_fields"), outputs};
  const pt_value *result = nest(p, &n, spec ? spec->first : NULL);
  return n.next == outputs->count ? result : outputs;
}

/* ---- The archive ---- */

typedef struct package {
  kiln_import *import;
  pt_archive *archive;
  const char *program, *model; /* the entry, and the name that its weights go by */
} package;

static kiln_status *fill(void *context, kiln_graph *graph) {
  const package *file = context;
  pt_program program = kiln_pt_program(file->import, graph), *p = &program;
  p->exported = true;
  const kiln_json *exported = kiln_pt_json_entry(p, file->archive, file->program);
  const kiln_json *module = kiln_pt_field(p, exported, "graph_module");
  const kiln_json *body = kiln_pt_field(p, module, "graph"),
                  *signature = kiln_pt_field(p, module, "signature");
  const pt_value *tensors = kiln_pt_exported_tensors(p, file->archive, file->model);
  const pt_value *inputs =
      make_inputs(p, body, kiln_pt_field(p, signature, "input_specs"), tensors);
  kiln_pt_check_guards(p, exported);
  const pt_value *results = kiln_pt_run_graph(p, body, inputs);
  kiln_pt_add_outputs(
      p, nested(p, module, user_outputs(p, kiln_pt_field(p, signature, "output_specs"), results)));
  return kiln_pt_finish(p);
}

static kiln_status *import_model(kiln_import *import) {
  package file = {import, .program = "models/model.json"};
  KILN_TRY(kiln_pt_open(import, NULL, NULL, &file.archive));
  if (!kiln_pt_has_entry(file.archive, file.program))
    file.program = kiln_pt_has_entry(file.archive, OLD_PROGRAM)
                       ? OLD_PROGRAM
                       : kiln_pt_find_entry(file.archive, "models/", ".json");
  if (!file.program && kiln_pt_find_entry(file.archive, "data/aotinductor/", ""))
    return kiln_unsupported(
        "it is an AOTInductor package, which holds machine code and no graph. Save "
        "the program that it was compiled from: torch.export.save(program, \"model.pt2\")");
  if (!file.program) return kiln_invalid("the archive holds no exported program");
  const char *name = file.program + strlen("models/");
  file.model =
      kiln_arena_printf(import->scratch, "%.*s", (int)(strlen(name) - strlen(".json")), name);
  return kiln_import_graph(import, KILN_DEFAULT_SIGNATURE, fill, &file);
}

/* The first entry's name tells an archive of programs from TorchScript's, and from a checkpoint. */
static bool recognises(const kiln_import *import) {
  enum { NAME_SIZE = 26, NAME = 30 };
  static const char *const marks[] = {
      "serialized_",        "/data/weights/", "/data/constants/", "/data/sample_inputs/",
      "/data/aotinductor/", "/models/",       "/archive_"};
  const uint8_t *header = import->data;
  if (import->bytes < NAME || !kiln_pt_is_zip(header, import->bytes)) return false;
  const size_t size =
      KILN_MIN((size_t)(header[NAME_SIZE] | header[NAME_SIZE + 1] << 8), import->bytes - NAME);
  const uint8_t *slash = memchr(header + NAME, '/', size), *start = slash ? slash : header + NAME;
  for (size_t i = 0; i < KILN_COUNT(marks); i++)
    if (strlen(marks[i]) <= (size_t)(header + NAME + size - start) &&
        !memcmp(start, marks[i], strlen(marks[i])))
      return true;
  return false;
}

const kiln_importer kiln_pt2_importer = {.format = "pt2",
                                         .recognises = recognises,
                                         .import = import_model,
                                         .list_operators = kiln_aten_list_operators};
