/* TensorFlow Serving's protocols and files, over a kiln_server. */
#ifndef KILN_PROTOCOL_TFSERVING_TFSERVING_H
#define KILN_PROTOCOL_TFSERVING_TFSERVING_H

#include "net/grpc.h"
#include "net/http.h"
#include "serve/monitor/metrics.h"
#include "serve/server.h"

/* It is filled in before the first connection, and any thread may then use it. */
typedef struct kiln_tfserving {
  kiln_server *server;
  bool labels_ahead;                /* --allow_version_labels_for_unavailable_models */
  bool checks_methods;              /* --enable_signature_method_name_check */
  bool replies_as_content;          /* --enable_serialization_as_tensor_content */
  uint64_t rest_timeout_ns;         /* 0 for none */
  int batch_size;                   /* 0 unless batching is on */
  const char *batching;             /* what that adds to each model's config.pbtxt; or NULL */
  struct kiln_tfs_monitor *monitor; /* NULL unless monitoring is on */
} kiln_tfserving;

/* ---- The network ---- */

/* Answers the exchange, now or later, if its path is one of TensorFlow Serving's. */
bool kiln_tfserving_handle(kiln_tfserving *service, kiln_exchange *exchange);
void kiln_tfserving_add_methods(kiln_grpc_methods *methods, kiln_tfserving *service);

/* ---- Setting up. What these make lives in `arena`, which needs a guard. ---- */

/* Turns batching on, with the parameters in a file, or with the default ones if `path` is NULL. */
kiln_status *kiln_tfserving_use_batching(kiln_tfserving *service, kiln_arena *arena,
                                         const char *path);
kiln_status *kiln_tfserving_use_monitoring(kiln_tfserving *service, kiln_arena *arena,
                                           const char *path, kiln_metrics *metrics);

/* ---- Models. These block, as kiln_repository_declare does. ---- */

kiln_status *kiln_tfserving_serve_base_path(const kiln_tfserving *service, const char *name,
                                            const char *base_path);
kiln_status *kiln_tfserving_serve_config_file(const kiln_tfserving *service, const char *path);

/* For a repository's `after_load`: replays the version's warm-up records, if it has any. */
kiln_status *kiln_tfserving_warm_up(const kiln_config *config, const kiln_served *served,
                                    const char *folder);

#endif
