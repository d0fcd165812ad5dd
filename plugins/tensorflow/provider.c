#include "tensorflow/provider.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/error.h"
#include "tensorflow/session.h"

static bool is_pluggable;

/* The C API takes a ConfigProto only as bytes. */
static void configure(const tf_loading *l) {
  enum { ON = 1, OFF = 2, MORE = 0x80, MAX_THREADS = (1 << 14) - 1 };
  const unsigned threads = (unsigned)KILN_MIN(l->settings->threads, MAX_THREADS);
  // clang-format off
  const uint8_t config[] = {
      /* intra_op_parallelism_threads */
      0x10, (uint8_t)(threads | MORE), (uint8_t)(threads >> 7),
      /* inter_op_parallelism_threads: -1, so operators start one by one on the calling thread */
      0x28, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01,
      /* graph_options.rewrite_options.use_plugin_optimizers */
      0x52, 5, 0x52, 3, 0xe0, 0x01, is_pluggable ? ON : OFF,
  };
  // clang-format on
  TF_SetConfig(l->options, config, sizeof config, l->status);
}

static kiln_status *open_session(void *argument) {
  const tf_loading *l = argument;
  configure(l);
  KILN_TRY(tf_outcome(l->status));
  return strcmp(l->source->format, "graphdef") == 0 ? tf_load_graph_def(l) : tf_load_saved_model(l);
}

static kiln_status *open_with_scratch(void *argument) {
  tf_loading *l = argument;
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &l->scratch));
  return kiln_arena_guard(l->scratch, open_session, l);
}

static void release(void *model) {
  tf_session *session = model;
  if (session->handle) {
    TF_Status *status = TF_NewStatus();
    TF_CloseSession(session->handle, status);
    TF_DeleteSession(session->handle, status);
    TF_DeleteStatus(status);
  }
  TF_DeleteGraph(session->graph);
  kiln_arena_destroy(session->arena);
  free(session);
}

static bool load(const kiln_plugin_settings *settings, const kiln_plugin_source *source,
                 void **model, kiln_plugin_error *error) {
  tf_session *session = *model = malloc(sizeof *session);
  if (!session) return plugin_out_of_memory(error);
  *session = (tf_session){.graph = TF_NewGraph(), .threads = settings->threads};
  tf_loading l = {session,        settings,      source, TF_NewSessionOptions(),
                  TF_NewStatus(), TF_NewBuffer()};
  kiln_status *status = kiln_arena_create(&kiln_system_allocator, &session->arena);
  if (!status) status = kiln_arena_guard(session->arena, open_with_scratch, &l);
  kiln_arena_destroy(l.scratch);
  TF_DeleteBuffer(l.meta_graph);
  TF_DeleteStatus(l.status);
  TF_DeleteSessionOptions(l.options);
  if (status) release(session);
  return tf_report(status, error);
}

static const kiln_signature *signature(void *model, size_t index) {
  const tf_session *session = model;
  return index < session->call_count ? &session->calls[index].signature : NULL;
}

const kiln_model_provider *tensorflow_start(bool pluggable) {
  static const char *const formats[] = {"graphdef", "savedmodel", NULL};
  static const kiln_model_provider models = {formats, load, signature, tf_run, tf_release_outputs,
                                             release};
  /* Otherwise all sessions share the threads that the first one asked for. */
  setenv("TF_OVERRIDE_GLOBAL_THREADPOOL", "1", 1);
  is_pluggable = pluggable;
  return &models;
}
