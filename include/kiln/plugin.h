/* Kiln's plugin ABI. A plugin is a shared object that exports kiln_plugin_entry, and either runs
 * whole models or takes some of a graph's operators.
 *
 * A plugin uses the types of kiln.h but none of its functions, so it does not link against Kiln.
 * It never exits, aborts or lets an exception out. It stays loaded until the process ends. */
#ifndef KILN_PLUGIN_H
#define KILN_PLUGIN_H

#include "kiln.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Grows with any change to this file, or to the types that it uses, that would break a plugin.
 * Kiln refuses a plugin that was built for another. */
#define KILN_PLUGIN_ABI 1

/* A function that returns false has filled this in. */
typedef struct kiln_plugin_error {
  kiln_code code;
  char message[1024];
} kiln_plugin_error;

/* It lives as long as whatever is made with it. */
typedef struct kiln_plugin_settings {
  int threads;           /* the most that may compute at once, the calling one included */
  const char *precision; /* "f32": nothing may be computed in a narrower type than the model's */
  kiln_log_sink log;     /* never zero */
} kiln_plugin_settings;

/* ---- Whole models ---- */

/* It lives only during `load`. The model must not change if its file later does. */
typedef struct kiln_plugin_source {
  const char *format; /* as kiln_model_format */
  const char *path;   /* of the file, also where a folder was named; NULL for a model in memory */
  const void *data;   /* of a model in memory */
  size_t bytes;
  const kiln_model_options *options; /* for `inputs`, `outputs`, `signature` and `tags` */
  /* What Kiln's own importer found, or NULL if it could not read the model. A plugin whose library
   * cannot tell a model's inputs and outputs answers with these. */
  const kiln_signature *signature;
} kiln_plugin_source;

/* Both arrays follow the signature's order. */
typedef struct kiln_plugin_call {
  size_t signature;
  /* Checked against the signature, and read only. One that was left out has type KILN_UNDEFINED. */
  const kiln_tensor *inputs;
  const bool *wanted; /* per output */
  /* The plugin sets all but the name of those that are wanted. `data` is the library's own memory,
   * which must not lie in an input, and lasts until `release_outputs` is given `holder`. */
  kiln_tensor *outputs;
  void *holder;
  /* Set if the run is profiled. The plugin may then report the library's own layers, in order, with
   * whichever fields it knows; they are copied. Otherwise the model is shown as one layer. */
  void (*report)(void *user, const kiln_layer *layer);
  void *user;
} kiln_plugin_call;

/* Any of these may be called on any thread, and `run` on several at once. */
typedef struct kiln_model_provider {
  const char *const *formats; /* those that it reads; ends with NULL */
  bool (*load)(const kiln_plugin_settings *settings, const kiln_plugin_source *source, void **model,
               kiln_plugin_error *error);
  /* As kiln_model_signature, but `batch_dependence` is not read. An output's type may be
   * KILN_UNDEFINED where only running tells. */
  const kiln_signature *(*signature)(void *model, size_t index);
  bool (*run)(void *model, kiln_plugin_call *call, kiln_plugin_error *error);
  /* Once for each run that succeeded, before the model is released. */
  void (*release_outputs)(void *model, void *holder);
  void (*release)(void *model);
} kiln_model_provider;

/* ---- Operators ---- */

typedef struct kiln_operator_provider kiln_operator_provider;

/* ---- The entry point ---- */

typedef struct kiln_plugin {
  uint32_t abi;        /* KILN_PLUGIN_ABI; first in every version */
  const char *name;    /* the engine that users ask for, such as "openvino" */
  const char *library; /* what it runs on, such as "OpenVINO 2026.5.1" */
  /* One of these, or both. */
  const kiln_model_provider *models;
  const kiln_operator_provider *operators;
} kiln_plugin;

/* Called once. Returns NULL if the plugin cannot work here. */
KILN_API const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error);

#ifdef __cplusplus
}
#endif

#endif
