/* One inference call, whether it came over gRPC, over REST or from a warm-up file. It lives in its
 * arena, on which all but running and cancelling need a guard, and has one user at a time. */
#ifndef KILN_PROTOCOL_TFSERVING_CALL_H
#define KILN_PROTOCOL_TFSERVING_CALL_H

#include "protocol/tfserving/service.pb-c.h"
#include "protocol/tfserving/tfserving.h"
#include "serve/inference.h"

#define TFS_TYPE(name) (&tensorflow__serving__##name##__descriptor)

typedef enum kiln_tfs_api {
  KILN_TFS_PREDICT,
  KILN_TFS_CLASSIFY,
  KILN_TFS_REGRESS,
  KILN_TFS_MULTI_INFERENCE,
  KILN_TFS_API_COUNT,
} kiln_tfs_api;

/* Such as "Predict". */
const char *kiln_tfs_api_name(kiln_tfs_api api);
/* Such as "tensorflow/serving/predict". */
const char *kiln_tfs_method_name(kiln_tfs_api api);

/* The run of one signature. */
typedef struct kiln_tfs_task {
  kiln_tfs_api api;
  kiln_inference *inference;
} kiln_tfs_task;

typedef struct kiln_tfs_call {
  /* The caller sets these. */
  const kiln_tfserving *service;
  kiln_arena *arena;
  kiln_tfs_api api;
  bool is_rest;
  uint64_t start_ns, deadline_ns;
  const kiln_wire_times *wire; /* NULL for a warm-up */
  size_t spare_bytes;          /* what repeated values and contexts may yet take */

  const kiln_served *model; /* unless it is set beforehand, the first task looks it up */
  kiln_tfs_task *tasks;     /* only MultiInference has several */
  size_t task_count, started;
  size_t example_count;

  kiln_status *failure;
  void (*done)(struct kiln_tfs_call *call);
} kiln_tfs_call;

/* ---- call.c ---- */

/* The `spare_bytes` of a client's request of that size. */
size_t kiln_tfs_spare_bytes(size_t request_bytes);

/* `*out` is the number that `spec` names, as text, or NULL if it names none. */
kiln_status *kiln_tfs_version(const kiln_server *server, kiln_arena *arena,
                              const Tensorflow__Serving__ModelSpec *spec, const char **out);
kiln_status *kiln_tfs_find(const kiln_server *server, kiln_arena *arena,
                           const Tensorflow__Serving__ModelSpec *spec, const kiln_served **out);
/* For a reply. */
Tensorflow__Serving__ModelSpec *kiln_tfs_spec(kiln_arena *arena, const kiln_served *served,
                                              bool with_signature);
/* The shape that clients see: never one that Triton would imply. */
const kiln_pattern *kiln_tfs_shape(const kiln_port *port);

kiln_status *kiln_tfs_add_task(kiln_tfs_call *call, kiln_tfs_api api,
                               const Tensorflow__Serving__ModelSpec *spec, kiln_inference **out);
/* Borrows the tensor's data. */
kiln_status *kiln_tfs_add_input(kiln_inference *inference, const kiln_port *port,
                                kiln_tensor tensor);

/* Runs the tasks in turn, and then calls `done` on any thread, perhaps before this returns. With a
 * `failure`, which it takes over, it calls `done` at once. Not under the arena's guard. */
void kiln_tfs_run(kiln_tfs_call *call, kiln_status *failure, void (*done)(kiln_tfs_call *call));
/* Takes a call, from any thread, once its tasks have been added. */
void kiln_tfs_cancel(void *argument);

/* These two are for once it is done. The second is called once, and returns how it ended. */
size_t kiln_tfs_output_bytes(const kiln_tfs_call *call);
kiln_status *kiln_tfs_collect(kiln_tfs_call *call);

/* ---- messages.c: the gRPC forms ---- */

/* Adds the tasks of a packed request of the call's API, which must last as long as the arena. */
kiln_status *kiln_tfs_read_message(kiln_tfs_call *call, kiln_string bytes);
/* Collects the call. */
kiln_status *kiln_tfs_make_reply(kiln_tfs_call *call, ProtobufCMessage **out);

/* ---- examples.c: classification and regression ---- */

/* Gives each of the call's tasks the examples. */
kiln_status *kiln_tfs_add_examples(kiln_tfs_call *call, const Tensorflow__Serving__Input *input);
/* What a collected task gave. */
kiln_status *kiln_tfs_result(const kiln_tfs_call *call, kiln_tfs_task task,
                             Tensorflow__Serving__InferenceResult **out);

#endif
