/* A SavedModel, with a call for each of its signatures. */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "formats/protobuf.h"
#include "formats/tensor_proto.h"
#include "import/tensorflow/schema.pb-c.h"
#include "tensorflow/c/env.h"
#include "tensorflow/session.h"

typedef Kiln__Tf__MetaGraph__Signature signature_entry;
typedef Tensorflow__SignatureDef__TensorEntry tensor_entry;

/* ---- The session ---- */

static kiln_status *open_folder(const tf_loading *l, const char *folder) {
  tf_session *session = l->session;
  const char *wanted = l->source->options->tags, **tags = NULL;
  char *rest = kiln_arena_printf(session->arena, "%s", wanted ? wanted : "serve");
  size_t count = 0;
  for (const char *tag; (tag = strtok_r(rest, ", ", &rest));)
    KILN_APPEND(session->arena, tags, count, tag);
  session->handle = TF_LoadSessionFromSavedModel(l->options, NULL, folder, tags, (int)count,
                                                 session->graph, l->meta_graph, l->status);
  return tf_outcome(l->status);
}

static kiln_status *write_file(const tf_loading *l, const char *path) {
  TF_WritableFileHandle *file;
  TF_NewWritableFile(path, &file, l->status);
  KILN_TRY(tf_outcome(l->status));
  TF_AppendWritableFile(file, l->source->data, l->source->bytes, l->status);
  TF_CloseWritableFile(file, l->status);
  return tf_outcome(l->status);
}

/* TensorFlow loads only folders, but has a file system in memory. */
static kiln_status *open_memory(const tf_loading *l) {
  kiln_arena *arena = l->scratch;
  const char *folder = kiln_arena_printf(arena, "ram://kiln-%p", (void *)l->session);
  const char *path = kiln_arena_printf(arena, "%s/saved_model.pb", folder);
  KILN_TRY(write_file(l, path));
  kiln_status *status = open_folder(l, folder);
  TF_DeleteFile(path, l->status);
  return status;
}

/* ---- Signatures ---- */

static int compare_tensors(const void *a, const void *b) {
  return strcmp((*(tensor_entry *const *)a)->key, (*(tensor_entry *const *)b)->key);
}

static kiln_status *add_port(tf_session *session, tf_ports *ports, const tensor_entry *entry) {
  const Tensorflow__TensorInfo *stated = entry->value;
  if (!stated || stated->encoding_case != TENSORFLOW__TENSOR_INFO__ENCODING_NAME)
    return kiln_unsupported("expected a dense tensor, not a sparse or composite one");
  kiln_tensor_info info = {entry->key, .aliases = (const char *[]){stated->name}, .alias_count = 1};
  TF_Output edge;
  KILN_TRY(tf_find(session, stated->name, &edge));
  KILN_TRY(kiln_tensor_proto_type(TF_OperationOutputType(edge), &info.type));
  KILN_TRY(kiln_tensor_proto_shape(stated->tensor_shape, info.shape, &info.rank));
  if (!stated->tensor_shape) info.rank = -1;
  tf_add_port(session, ports, info, edge);
  return NULL;
}

/* Maps have no order in the file, so the ports go by name. */
static kiln_status *add_ports(tf_session *session, tf_ports *ports, tensor_entry **entries,
                              size_t count) {
  if (count) qsort(entries, count, sizeof *entries, compare_tensors);
  for (size_t i = 0; i < count; i++)
    KILN_TRY_IN(add_port(session, ports, entries[i]), "'%s'", entries[i]->key);
  return NULL;
}

static kiln_status *read_default(kiln_arena *arena, const Tensorflow__SignatureDef *signature,
                                 kiln_tensor_info *input, kiln_tensor *out) {
  for (size_t i = 0; i < signature->n_defaults; i++) {
    const Tensorflow__TensorProto *value = signature->defaults[i]->value;
    if (!value || strcmp(signature->defaults[i]->key, input->name) != 0) continue;
    KILN_TRY(kiln_tensor_proto_describe(value, out));
    if (!(out->data = kiln_arena_try_alloc(arena, out->bytes, 1))) return kiln_out_of_memory();
    kiln_tensor_proto_read(value, out, out->data);
    kiln_string *texts = out->data;
    for (size_t k = 0; out->type == KILN_STRING && k < out->bytes / sizeof *texts; k++)
      texts[k].data = kiln_arena_copy(arena, texts[k].data, texts[k].size);
    input->optional = true;
  }
  return NULL;
}

static kiln_status *add_call(const tf_loading *l, const signature_entry *entry) {
  tf_session *session = l->session;
  Tensorflow__SignatureDef *signature = entry->value;
  kiln_tensor *defaults = KILN_NEW(session->arena, kiln_tensor, signature->n_inputs);
  tf_call call = {.defaults = defaults};
  KILN_TRY(add_ports(session, &call.inputs, signature->inputs, signature->n_inputs));
  KILN_TRY(add_ports(session, &call.outputs, signature->outputs, signature->n_outputs));
  for (size_t i = 0; i < call.inputs.count; i++) {
    tf_apply_hint(l->source->options, &call.inputs.infos[i]);
    KILN_TRY(read_default(session->arena, signature, &call.inputs.infos[i], &defaults[i]));
  }
  tf_add_call(l, call, entry->key, signature->method_name);
  return NULL;
}

/* The default comes first, and is the one that Kiln's importer would choose. */
static int compare_signatures(const void *a, const void *b) {
  static const char *const usual[] = {"serving_default", "serve", "predict"};
  const char *x = (*(signature_entry *const *)a)->key, *y = (*(signature_entry *const *)b)->key;
  for (size_t i = 0; i < KILN_COUNT(usual); i++) {
    const int order = (strcmp(y, usual[i]) == 0) - (strcmp(x, usual[i]) == 0);
    if (order) return order;
  }
  return strcmp(x, y);
}

static kiln_status *add_calls(const tf_loading *l, signature_entry **entries, size_t count) {
  static const char internal[] = "__saved_model_";
  const char *wanted = l->source->options->signature;
  if (count) qsort(entries, count, sizeof *entries, compare_signatures);
  for (size_t i = 0; i < count; i++) {
    const char *name = entries[i]->key;
    if (!entries[i]->value || !strncmp(name, internal, strlen(internal))) continue;
    if (wanted && strcmp(wanted, name) != 0) continue;
    kiln_status *status = add_call(l, entries[i]);
    if (!status) continue;
    status = kiln_status_wrap(status, "signature '%s'", name);
    if (!l->session->call_count) return status;
    kiln_log(&l->settings->log, KILN_LOG_WARNING, "left out %s", kiln_status_message(status));
    kiln_status_free(status);
  }
  if (wanted && !l->session->call_count) return kiln_invalid("unknown signature '%s'", wanted);
  return NULL;
}

static kiln_status *read_signatures(const tf_loading *l) {
  kiln_protobuf unpacked;
  KILN_TRY(kiln_protobuf_unpack(l->scratch, &kiln__tf__meta_graph__descriptor, l->meta_graph->data,
                                l->meta_graph->length, &unpacked));
  const Kiln__Tf__MetaGraph *meta = unpacked.message;
  return add_calls(l, meta->signature_def, meta->n_signature_def);
}

kiln_status *tf_load_saved_model(const tf_loading *l) {
  const char *path = l->source->path;
  KILN_TRY(path ? open_folder(l, dirname(kiln_arena_printf(l->scratch, "%s", path)))
                : open_memory(l));
  return read_signatures(l);
}
