/* Sets of inputs that differ from one another, and that every server under test has answered.
 * Everything here needs a guard on the remotes' arena, which owns all that is returned. */
#ifndef KILN_TOOLS_LOAD_SAMPLES_H
#define KILN_TOOLS_LOAD_SAMPLES_H

#include "tools/load/remote.h"

/* Generated values lie from `low` to `high`. */
typedef struct kiln_bounds {
  double low, high;
  enum { KILN_BOUNDS_NONE, KILN_BOUNDS_CHOSEN, KILN_BOUNDS_GIVEN } origin;
} kiln_bounds;

/* A server, with a request and its answer for each sample. */
typedef struct kiln_target {
  kiln_remote remote;
  kiln_client_request *requests;
  kiln_outputs *outputs;
} kiln_target;

typedef struct kiln_samples {
  kiln_inputs inputs;  /* whole, with typical values where they are generated */
  kiln_bounds *bounds; /* one for each of those */
  size_t count;
} kiln_samples;

/* Each of `ranges` is "[NAME=]LOW,HIGH"; without a name it is for all integers and strings. */
kiln_status *kiln_samples_init(const kiln_inputs *inputs, const char *const *ranges,
                               size_t range_count, kiln_samples *out);

/* Draws the samples, and fills each target by sending them once. Metadata does not say which
 * integers a model takes, so those without a range get a narrower one if the first server refuses.
 */
kiln_status *kiln_samples_draw(kiln_samples *samples, kiln_target *targets, size_t target_count);

#endif
