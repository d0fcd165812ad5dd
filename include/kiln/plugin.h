/* Kiln's plugin ABI. A plugin is a shared object that exports kiln_plugin_entry, and either runs
 * whole models or takes some of a graph's operators.
 *
 * A plugin uses the types of kiln.h but none of its functions, so it does not link against Kiln.
 * It never exits, aborts or lets an exception out. It stays loaded until the process ends. */
#ifndef KILN_PLUGIN_H
#define KILN_PLUGIN_H

#include <string.h>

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
  int runs;              /* of a whole model: the most at once, each with `threads` of its own */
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

/* A node of the optimised graph. Operators are those of ONNX's newest set, but a fused group is one
 * node with more inputs and attributes, which docs/plugins.md lists. */
typedef struct kiln_plugin_node {
  const char *name;
  const char *op; /* such as "Conv", or for a custom operator "com.example.Snake" */
  const struct kiln_plugin_attribute *attributes;
  /* An input that is left out has type KILN_UNDEFINED. Until the node runs, an input has `data`
   * only if its contents are known. While the model loads, a rank or a size that only a run tells
   * is negative. */
  const kiln_tensor *inputs, *outputs;
  size_t attribute_count, input_count, output_count;
} kiln_plugin_node;

/* A number is a list of one. Of the four pointers, at most one is set. */
typedef struct kiln_plugin_attribute {
  const char *name;
  size_t count;
  const int64_t *ints;
  const float *floats;
  const char *text;
  const kiln_tensor *tensor;
} kiln_plugin_attribute;

/* NULL if the node has none of that name. */
static inline const kiln_plugin_attribute *kiln_plugin_find(const kiln_plugin_node *node,
                                                            const char *name) {
  for (size_t i = 0; i < node->attribute_count; i++)
    if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
  return NULL;
}

/* An ONNX operator that Kiln lacks. Its outputs follow from its inputs and attributes alone. */
typedef struct kiln_custom_operator {
  const char *domain, *type;
  /* Checks the node, and sets the type, rank and shape of each output, which cannot hold strings.
   * It runs at load, and again on numbers before each `prepare`. A negative size may be copied to
   * an output, which then has that same size; for any other that is not known yet, give -1. If that
   * happens on numbers, the rule is asked once more when all inputs have `data`. */
  bool (*shape)(const kiln_plugin_node *node, kiln_tensor *outputs, kiln_plugin_error *error);
  /* Bit i stands for input i. A promise that along the first axis, row r of each output reads only
   * row r of these inputs. With 0, requests are never batched through the operator. */
  uint32_t row_inputs;
} kiln_custom_operator;

/* One execution of a kernel. Tensors are dense, and subnormal floats count as zero. */
typedef struct kiln_plugin_work {
  const kiln_plugin_node *node; /* as in `prepare`, and every tensor has its `data` */
  void *scratch;                /* aligned to 64 bytes */
  /* Calls `part` for each index below `count` on Kiln's threads, this one included, and returns
   * when all are done. A part must neither wait for another nor call this. */
  void (*parallel)(const struct kiln_plugin_work *work, size_t count,
                   void (*part)(void *user, size_t index), void *user);
  void *owner; /* Kiln's */
} kiln_plugin_work;

/* A node on known shapes. `run` may be called on several threads at once, and starts none. */
typedef struct kiln_plugin_kernel {
  bool (*run)(void *state, const kiln_plugin_work *work, kiln_plugin_error *error);
  void (*release)(void *state); /* optional */
  void *state;
  const char *name, *isa, *precision; /* for kiln_layer; optional, and they last until `release` */
  uint64_t multiply_adds;
  size_t scratch_bytes;
  bool is_parallel; /* otherwise `parallel` has only the calling thread */
  /* Bit i: output 0 may be given the memory of input i, if they have one shape and type. */
  uint32_t overwritten_inputs;
} kiln_plugin_kernel;

/* A constant input, rearranged for a kernel. */
typedef struct kiln_plugin_packing {
  size_t input;
  uint64_t layout; /* tells this form of the constant from the plugin's others */
  size_t bytes;
  bool (*fill)(void *user, void *packed);
  void *user;
} kiln_plugin_packing;

typedef struct kiln_plugin_preparation {
  const kiln_plugin_node *node; /* whose outputs are not all empty */
  int threads;                  /* the most that `parallel` will use */
  const char *precision;        /* as in kiln_plugin_settings */
  /* Finds or makes a form, aligned to 64 bytes, that all shapes and threads share for as long as
   * the model lives. Returns NULL on failure, and then `prepare` must fail too. */
  const void *(*pack)(const struct kiln_plugin_preparation *preparation,
                      const kiln_plugin_packing *packing);
  uint32_t constant_inputs; /* bit i: input i is a constant of the model, which can be packed */
  void *owner;              /* Kiln's */
} kiln_plugin_preparation;

/* Any of these may be called on several threads at once. What they are given lasts only for the
 * call. */
typedef struct kiln_operator_provider {
  /* Optional; ends with an entry of zeros. These nodes are the plugin's without a claim. */
  const kiln_custom_operator *custom;
  /* Optional. Sees a node as it is at load. Returns NULL to take it, or else a static phrase that
   * tells users why not. It may be asked again, and must then answer the same. */
  const char *(*claim)(const kiln_plugin_node *node);
  /* Fills in `kernel`, which is zeroed, for each new set of shapes. If it fails with
   * KILN_UNIMPLEMENTED on a claimed node, Kiln runs those shapes itself and shows the message. */
  bool (*prepare)(const kiln_plugin_preparation *preparation, kiln_plugin_kernel *kernel,
                  kiln_plugin_error *error);
} kiln_operator_provider;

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
