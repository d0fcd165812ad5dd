/* A model on a running server. Everything here needs a guard on the driver's arena, which owns all
 * that is returned. */
#ifndef KILN_TOOLS_LOAD_REMOTE_H
#define KILN_TOOLS_LOAD_REMOTE_H

#include "base/sample_inputs.h"
#include "tools/load/driver.h"

typedef struct kiln_remote_options {
  const char *model;
  const char *version, *signature; /* NULL for the server's default */
  const char *const *outputs;      /* none means all */
  size_t output_count;
} kiln_remote_options;

typedef struct kiln_outputs {
  kiln_tensor *tensors;
  size_t count;
} kiln_outputs;

typedef struct kiln_remote {
  kiln_arena *arena;
  kiln_driver *driver;
  kiln_remote_options options;
  kiln_url url;
  kiln_client *client;
  const struct kiln_dialect *dialect;
  bool as_lists;        /* tensors travel as JSON or as typed lists, and not as raw bytes */
  const char *protocol; /* the name of those two together */
  kiln_signature signature;
} kiln_remote;

/* Reads the model's metadata. Without a `protocol`, it finds one that the server speaks. `*remote`
 * starts as `{arena, driver, options}`, and stays in place until the arena goes. */
kiln_status *kiln_remote_open(kiln_remote *remote, const char *url, const char *protocol);
bool kiln_remote_has_signatures(const kiln_remote *remote);

/* The request may borrow from the inputs. */
kiln_status *kiln_remote_encode(const kiln_remote *remote, const kiln_inputs *inputs,
                                kiln_client_request *out);
kiln_status *kiln_remote_infer(const kiln_remote *remote, kiln_client_request request,
                               kiln_outputs *out);

#endif
