/* The tensors of a sequence model that the server supplies itself: control inputs, and state.
 * They live in the config's arena, and do not change once they have been read. */
#ifndef KILN_SERVE_CONFIG_HIDDEN_H
#define KILN_SERVE_CONFIG_HIDDEN_H

#include "serve/served.h"

typedef struct kiln_control {
  Kiln__SequenceBatching__Control__Kind kind;
  kiln_tensor tensor; /* one element; a flag's `data` holds its false value and then its true one */
} kiln_control;

typedef struct kiln_state {
  kiln_tensor initial; /* named as the model's input */
  const char *output;
  kiln_pattern shape;
} kiln_state;

typedef struct kiln_hidden {
  kiln_control *controls;
  size_t control_count;
  kiln_state *states;
  size_t state_count;
  bool one_row; /* a request is one row of a batch; else the state has as many as the model likes */
} kiln_hidden;

/* Checks the config's sequence_batching against the model and the interface of `served`. Needs a
 * guard. */
kiln_status *kiln_hidden_read(const kiln_config *config, const kiln_served *served,
                              kiln_hidden *out);

#endif
