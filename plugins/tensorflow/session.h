/* A loaded model. Once loaded it does not change, so any number of threads may run it. */
#ifndef KILN_PLUGINS_TENSORFLOW_SESSION_H
#define KILN_PLUGINS_TENSORFLOW_SESSION_H

#include "base/arena.h"
#include "kiln/plugin.h"
#include "tensorflow/c/c_api.h"

/* A signature's inputs, or its outputs. */
typedef struct tf_ports {
  kiln_tensor_info *infos;
  TF_Output *edges;
  size_t count;
} tf_ports;

typedef struct tf_call {
  kiln_signature signature;
  tf_ports inputs, outputs;
  const kiln_tensor *defaults; /* of the optional inputs, by port */
  /* Kiln could import it, so it stores no input in a variable, where it would outlive the run. */
  bool may_borrow;
} tf_call;

typedef struct tf_session {
  kiln_arena *arena;
  TF_Graph *graph;
  TF_Session *handle;
  tf_call *calls;
  size_t call_count;
  int threads;
} tf_session;

/* What a loader works with, under guards of both arenas. */
typedef struct tf_loading {
  tf_session *session;
  const kiln_plugin_settings *settings;
  const kiln_plugin_source *source;
  TF_SessionOptions *options;
  TF_Status *status;
  TF_Buffer *meta_graph; /* of a SavedModel */
  kiln_arena *scratch;
} tf_loading;

/* Each opens the session, and adds its calls. */
kiln_status *tf_load_graph_def(const tf_loading *loading);
kiln_status *tf_load_saved_model(const tf_loading *loading);

/* NULL if TensorFlow's call succeeded. */
kiln_status *tf_outcome(const TF_Status *status);
/* Consumes `status`, and returns whether it was NULL. */
bool tf_report(kiln_status *status, kiln_plugin_error *error);
/* `tensor` is "node" or "node:N". */
kiln_status *tf_find(const tf_session *session, const char *tensor, TF_Output *out);
/* Copies `info`, and all that it points to. */
void tf_add_port(tf_session *session, tf_ports *ports, kiln_tensor_info info, TF_Output edge);
/* Fills in a rank that is not known, from what the caller says of that input. */
void tf_apply_hint(const kiln_model_options *options, kiln_tensor_info *input);
void tf_add_call(const tf_loading *loading, tf_call call, const char *name, const char *method);

bool tf_run(void *session, kiln_plugin_call *call, kiln_plugin_error *error);
void tf_release_outputs(void *session, void *holder);

#endif
