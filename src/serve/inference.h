/* One request and its answer, in the form that every protocol shares.
 *
 * A protocol creates it, adds inputs and outputs, submits it, and collects the results once it is
 * done. Those calls come one after another, from any threads; only a cancel may overlap them. */
#ifndef KILN_SERVE_INFERENCE_H
#define KILN_SERVE_INFERENCE_H

#include "serve/served.h"

typedef struct kiln_wanted {
  const kiln_port *port;
  size_t class_count; /* not 0: the result is that many best classes, as strings */
} kiln_wanted;

typedef struct kiln_inference {
  kiln_arena *arena;
  const kiln_served *served;
  kiln_tensor *inputs; /* one for each input port; `name` is NULL until it is added */
  kiln_wanted *wanted;
  size_t wanted_count;
  kiln_tensor *results; /* one for each of `wanted`, as clients see them */
  bool own_shapes;      /* the client does without the reshapes that Triton would imply */
  kiln_job job;
} kiln_inference;

/* It lives in `arena`, which needs a guard here and must last until the inference is done. */
kiln_inference *kiln_inference_create(kiln_arena *arena, const kiln_served *served);

/* Checks an input against the model. The caller then points `(*out)->data` at `(*out)->bytes`
 * aligned bytes, which must last until the inference is done. */
kiln_status *kiln_inference_add_input(kiln_inference *inference, const char *name, kiln_type type,
                                      const int64_t *shape, int rank, kiln_tensor **out);
/* With none added, all outputs are wanted. */
kiln_status *kiln_inference_add_output(kiln_inference *inference, const char *name,
                                       size_t class_count);

/* Unless this fails, `done` is called as for a kiln_job, perhaps before this returns. From then
 * on the arena is the callee's, so do not call this under its guard. */
kiln_status *kiln_inference_submit(kiln_inference *inference, void (*done)(void *), void *user);
void kiln_inference_cancel(kiln_inference *inference);

/* The size of output `index` as the model gave it; 0 after a failure. For once it is done. */
size_t kiln_inference_output_bytes(const kiln_inference *inference, size_t index);
/* Returns how it ended, and after a success fills `results`. Needs a guard. */
kiln_status *kiln_inference_collect(kiln_inference *inference);

#endif
