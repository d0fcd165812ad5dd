/* From a SavedModel to a graph for each of its signatures. */
#include <stdlib.h>

#include "base/log.h"
#include "formats/tensor_proto.h"
#include "import/lower/ports.h"
#include "import/tensorflow/bundle.h"
#include "import/tensorflow/import.h"
#include "import/tensorflow/other_files.h"
#include "import/tensorflow/tensorflow.h"

typedef Kiln__Tf__MetaGraph tf_meta_graph;
typedef Kiln__Tf__MetaGraph__Signature tf_signature;
typedef Tensorflow__SignatureDef__TensorEntry tf_port;
typedef Tensorflow__TensorInfo tf_tensor_info;

typedef struct saved_model {
  kiln_tf_import import;
  const tf_meta_graph *meta;
  Kiln__Tf__Asset **assets;
  size_t asset_count;
  kiln_graph *setup;             /* holds the constants that resources keep */
  const tf_signature *signature; /* the one being imported */
} saved_model;

/* ---- Tags ---- */

static bool has_tag(const char *tags, const char *tag) {
  for (const char *at = tags; *(at += strspn(at, ", "));) {
    const size_t length = strcspn(at, ", ");
    if (!strncmp(at, tag, length) && !tag[length]) return true;
    at += length;
  }
  return false;
}

static const char *tags_of(kiln_arena *arena, const tf_meta_graph *meta, const char *wanted,
                           bool *fits) {
  enum { MAX_TAGS = 16 };
  const size_t count = meta->meta_info_def ? meta->meta_info_def->n_tags : 0;
  const char *text = "";
  size_t wanted_count = 0;
  for (const char *at = wanted; *(at += strspn(at, ", ")); at += strcspn(at, ", ")) wanted_count++;
  *fits = count == wanted_count;
  for (size_t i = 0; i < KILN_MIN(count, MAX_TAGS); i++) {
    const char *tag = meta->meta_info_def->tags[i];
    text = kiln_arena_printf(arena, "%s%s%.64s", text, i ? "," : "", tag);
    *fits = *fits && has_tag(wanted, tag);
  }
  return text;
}

static kiln_status *choose_graph(saved_model *model) {
  enum { MAX_LISTED = 16 };
  const kiln_import *base = model->import.base;
  const Kiln__Tf__SavedModel *file = model->import.file.message;
  const char *wanted = base->options->tags ? base->options->tags : "serve", *found = "";
  if (!file->n_meta_graphs) return kiln_invalid("not a whole SavedModel: it has no graph");
  for (size_t i = 0; i < file->n_meta_graphs; i++) {
    bool fits;
    const char *tags = tags_of(base->scratch, model->meta = file->meta_graphs[i], wanted, &fits);
    if (fits) return NULL;
    if (i < MAX_LISTED)
      found = kiln_arena_printf(base->scratch, "%s%s'%s'", found, i ? ", " : "", tags);
  }
  return kiln_invalid("no graph has the tags '%s'; the model has %s", wanted, found);
}

/* ---- Restoring and initialising ---- */

static const Kiln__Tf__Collection__Items *collection(const tf_meta_graph *meta, const char *name) {
  for (size_t i = 0; i < meta->n_collection_def; i++)
    if (kiln_is(meta->collection_def[i]->key, name)) return meta->collection_def[i]->value;
  return NULL;
}

static const char *name_of(const tf_tensor_info *info) {
  return info && info->encoding_case == TENSORFLOW__TENSOR_INFO__ENCODING_NAME ? info->name : "";
}

/* TensorFlow 1 packs them into a collection. */
static kiln_status *find_assets(saved_model *model) {
  kiln_arena *scratch = model->import.base->scratch;
  const Kiln__Tf__Collection__Items *items = collection(model->meta, "saved_model_assets");
  if (model->meta->n_asset_file_def || !items || !items->any_list) {
    model->assets = model->meta->asset_file_def;
    model->asset_count = model->meta->n_asset_file_def;
    return NULL;
  }
  for (size_t i = 0; i < items->any_list->n_value; i++) {
    const ProtobufCBinaryData packed = items->any_list->value[i]->value;
    kiln_protobuf asset;
    KILN_TRY(kiln_protobuf_unpack(scratch, &kiln__tf__asset__descriptor, packed.data, packed.len,
                                  &asset));
    KILN_APPEND(scratch, model->assets, model->asset_count, asset.message);
  }
  return NULL;
}

static kiln_status *feed_text(kiln_tf_scope *scope, const char *tensor, const char *text) {
  kiln_graph *graph = scope->import->graph;
  kiln_tf_edge edge;
  kiln_value *value;
  void *data;
  KILN_TRY(kiln_import_spend(scope->import->base, 1 + kiln_name_cost(text)));
  KILN_TRY(kiln_tf_find(scope->import, tensor, &edge));
  KILN_TRY(kiln_graph_new_constant(graph, KILN_STRING, &(kiln_shape){0}, &value, &data));
  *(kiln_string *)data = (kiln_string){text, strlen(text)};
  kiln_tf_keep_strings(scope->import, data, 1);
  kiln_tf_define(scope, edge, value);
  return NULL;
}

static kiln_status *begin(saved_model *model, kiln_graph *graph, kiln_tf_scope *scope) {
  *scope = kiln_tf_begin(&model->import, graph);
  for (size_t i = 0; i < model->asset_count; i++)
    KILN_TRY(feed_text(scope, name_of(model->assets[i]->tensor_info), model->assets[i]->filename));
  return NULL;
}

/* NULL if there is none. */
static const char *init_op(const tf_meta_graph *meta) {
  for (size_t i = 0; i < meta->n_signature_def; i++) {
    const tf_signature *entry = meta->signature_def[i];
    if (kiln_is(entry->key, "__saved_model_init_op") && entry->value && entry->value->n_outputs)
      return name_of(entry->value->outputs[0]->value);
  }
  const Kiln__Tf__Collection__Items *items = collection(meta, "saved_model_main_op");
  if (!items) items = collection(meta, "legacy_init_op");
  return items && items->node_list && items->node_list->n_value ? items->node_list->value[0] : NULL;
}

static kiln_status *run_op(saved_model *model, const char *name, const char *file_tensor) {
  kiln_tf_scope scope;
  kiln_tf_edge edge;
  KILN_TRY(begin(model, model->setup, &scope));
  if (file_tensor) KILN_TRY(feed_text(&scope, file_tensor, "variables/variables"));
  KILN_TRY(kiln_tf_find(&model->import, name, &edge));
  return kiln_tf_initialise(&scope, edge.from);
}

static kiln_status *set_up(void *argument) {
  saved_model *model = argument;
  const Kiln__Tf__MetaGraph__Saver *saver = model->meta->saver_def;
  const char *init = init_op(model->meta);
  if (saver && *saver->restore_op_name)
    KILN_TRY_IN(run_op(model, saver->restore_op_name, saver->filename_tensor_name),
                "restoring its variables");
  if (init) KILN_TRY_IN(run_op(model, init, NULL), "running its init op");
  return NULL;
}

/* ---- Signatures ---- */

static int compare_ports(const void *a, const void *b) {
  return strcmp((*(tf_port *const *)a)->key, (*(tf_port *const *)b)->key);
}

/* Maps have no order in the file, so the ports go by name. */
static kiln_status *sort_ports(tf_port **ports, size_t count) {
  if (count) qsort(ports, count, sizeof *ports, compare_ports);
  for (size_t i = 0; i < count; i++) {
    if (i > 0 && !compare_ports(&ports[i - 1], &ports[i]))
      return kiln_invalid("two tensors are named '%s'", ports[i]->key);
    if (!*name_of(ports[i]->value))
      return kiln_unsupported("'%s' is a sparse or composite tensor; expected a dense one",
                              ports[i]->key);
  }
  return NULL;
}

static kiln_status *add_input(kiln_tf_scope *scope, const tf_port *port, const kiln_map *defaults) {
  kiln_graph *graph = scope->import->graph;
  const kiln_import *base = scope->import->base;
  const tf_tensor_info *info = port->value;
  kiln_fact fact = {0};
  kiln_tf_edge edge;
  kiln_value *input;
  KILN_TRY(kiln_tf_find(scope->import, info->name, &edge));
  KILN_TRY(kiln_tensor_proto_type((int)info->dtype, &fact.type));
  KILN_TRY(kiln_tf_declared_shape(graph, info->tensor_shape, &fact.shape));
  KILN_TRY(kiln_import_input(graph, port->key, &fact, kiln_input_hint(base, port->key), &input));
  kiln_tf_define(scope, edge, input);
  kiln_port *added = &graph->inputs[graph->input_count - 1];
  kiln_port_add_alias(graph, added, info->name);
  const tf_tensor *fallback = kiln_name_get(defaults, port->key);
  if (!fallback) return NULL;
  KILN_TRY(kiln_tf_read_tensor(scope->import, fallback, &added->fallback));
  return kiln_check_default(&added->fallback->fact, &added->declared);
}

/* What was inferred comes first, and the signature fills its gaps. */
static kiln_status *add_output(kiln_tf_scope *scope, const tf_port *port) {
  kiln_graph *graph = scope->import->graph;
  const tf_tensor_info *info = port->value;
  kiln_tf_edge edge;
  kiln_shape stated;
  KILN_TRY(kiln_tf_find(scope->import, info->name, &edge));
  KILN_TRY(kiln_tf_add_output(scope, edge, port->key));
  if (scope->import->missing.count) return NULL;
  kiln_port *added = &graph->outputs[graph->output_count - 1];
  kiln_port_add_alias(graph, added, info->name);
  kiln_fact *declared = &added->declared;
  KILN_TRY(kiln_tf_declared_shape(graph, info->tensor_shape, &stated));
  if (declared->type == KILN_UNDEFINED)
    KILN_TRY(kiln_tensor_proto_type((int)info->dtype, &declared->type));
  if (declared->shape.rank == KILN_UNKNOWN_RANK) declared->shape = stated;
  for (int axis = 0; declared->shape.rank == stated.rank && axis < stated.rank; axis++)
    if (!kiln_dim_evaluable(declared->shape.dims[axis]))
      declared->shape.dims[axis] = stated.dims[axis];
  return NULL;
}

static kiln_status *add_ports(saved_model *model, kiln_graph *graph) {
  const Tensorflow__SignatureDef *signature = model->signature->value;
  kiln_map defaults = {.arena = model->import.base->scratch};
  kiln_tf_scope scope;
  KILN_TRY(begin(model, graph, &scope));
  KILN_TRY(sort_ports(signature->inputs, signature->n_inputs));
  KILN_TRY(sort_ports(signature->outputs, signature->n_outputs));
  for (size_t i = 0; i < signature->n_defaults; i++)
    kiln_name_put(&defaults, signature->defaults[i]->key, signature->defaults[i]->value);
  for (size_t i = 0; i < signature->n_inputs; i++)
    KILN_TRY_IN(add_input(&scope, signature->inputs[i], &defaults), "input '%s'",
                signature->inputs[i]->key);
  for (size_t i = 0; i < signature->n_outputs; i++)
    KILN_TRY(add_output(&scope, signature->outputs[i]));
  graph->method = kiln_arena_printf(graph->arena, "%s", signature->method_name);
  return NULL;
}

static kiln_status *fill_signature(void *context, kiln_graph *graph) {
  saved_model *model = context;
  return kiln_tf_conclude(&model->import, add_ports(model, graph));
}

static kiln_status *import_signature(saved_model *model, const tf_signature *signature) {
  model->signature = signature;
  KILN_TRY_IN(kiln_import_graph(model->import.base, signature->key, fill_signature, model),
              "signature '%s'", signature->key);
  return NULL;
}

static int preference(const tf_signature *signature) {
  static const char *const usual[] = {KILN_DEFAULT_SIGNATURE, "serve", "predict"};
  int place = 0;
  while (place < (int)KILN_COUNT(usual) && !kiln_is(usual[place], signature->key)) place++;
  return place;
}

static int compare_signatures(const void *a, const void *b) {
  const tf_signature *x = *(tf_signature *const *)a, *y = *(tf_signature *const *)b;
  return preference(x) != preference(y) ? preference(x) - preference(y) : strcmp(x->key, y->key);
}

static kiln_status *refuse_signatures(const char *wanted, tf_signature *const *all, size_t count) {
  if (!count)
    return kiln_invalid(
        "it has no signature; save it with tf.saved_model.save(model, folder, signatures=...), or "
        "with Keras's model.export(folder)");
  kiln_text names = {0};
  for (size_t i = 0; i < count; i++) kiln_text_printf(&names, "%s'%s'", i ? ", " : "", all[i]->key);
  kiln_status *status = kiln_invalid("unknown signature '%s': the model's signature%s %s", wanted,
                                     count == 1 ? " is" : "s are", kiln_text_string(&names));
  kiln_text_free(&names);
  return status;
}

static kiln_status *import_signatures(saved_model *model) {
  enum { MAX_SIGNATURES = 256 };
  const kiln_import *base = model->import.base;
  const char *wanted = base->options->signature;
  tf_signature **all = KILN_NEW(base->scratch, tf_signature *, model->meta->n_signature_def);
  size_t count = 0;
  for (size_t i = 0; i < model->meta->n_signature_def; i++) {
    tf_signature *entry = model->meta->signature_def[i];
    if (!entry->value || !strncmp(entry->key, "__saved_model_", strlen("__saved_model_"))) continue;
    if (wanted && kiln_is(wanted, entry->key)) return import_signature(model, entry);
    all[count++] = entry;
  }
  qsort(all, count, sizeof *all, compare_signatures);
  if (wanted || !count) return refuse_signatures(wanted, all, count);
  if (count > MAX_SIGNATURES)
    return kiln_unsupported("it has more than the limit of %d signatures; name the one to load",
                            MAX_SIGNATURES);
  KILN_TRY(import_signature(model, all[0]));
  for (size_t i = 1; i < count; i++) {
    kiln_status *status = import_signature(model, all[i]);
    if (status) kiln_log(base->log, KILN_LOG_WARNING, "left out %s", kiln_status_message(status));
    kiln_status_free(status);
  }
  return NULL;
}

static kiln_status *import_model(kiln_import *base) {
  saved_model model = {0};
  KILN_TRY(kiln_tf_refuse_other_files(base));
  KILN_TRY(kiln_tf_open(&model.import, base, &kiln__tf__saved_model__descriptor, "SavedModel"));
  KILN_TRY(choose_graph(&model));
  KILN_TRY(kiln_tf_index(&model.import, model.meta->graph_def));
  KILN_TRY(kiln_tf_bundle_open(base, &model.import.bundle));
  KILN_TRY(find_assets(&model));
  KILN_TRY(kiln_tf_setup_graph(&model.import, &model.setup));
  KILN_TRY(kiln_arena_guard(model.setup->arena, set_up, &model));
  return import_signatures(&model);
}

/* Schema version 1, then a graph that begins with a message. In an ONNX file of IR version 1, that
 * field is the producer's name. */
static bool recognises(const kiln_import *import) {
  const uint8_t *data = import->data;
  if (kiln_tf_is_other_file(import)) return true;
  if (import->bytes < 3 || memcmp(data, "\x08\x01\x12", 3) != 0) return false;
  size_t at = 3;
  while (at < import->bytes && data[at] >= 0x80) at++;
  return at + 1 >= import->bytes || data[at + 1] == 0x0a || data[at + 1] == 0x12;
}

const kiln_importer kiln_saved_model_importer = {
    .format = "savedmodel",
    .recognises = recognises,
    .import = import_model,
    .list_operators = kiln_tf_list_operators,
    .folder_files =
        (const char *const[]){"saved_model.pb", "saved_model.pbtxt", "checkpoint", NULL},
};
