/* An ensemble's graph: steps, and the tensors that link them. It lives in the config's arena, and
 * does not change once it is built. */
#ifndef KILN_SERVE_CONFIG_PIPELINE_H
#define KILN_SERVE_CONFIG_PIPELINE_H

#include "serve/control/repository.h"

/* How a model or the ensemble itself declares a tensor. */
typedef struct kiln_link_end {
  kiln_type type;
  kiln_pattern shape;
  bool batched;
  bool padded; /* its last size is a 1 that auto-complete added */
} kiln_link_end;

/* The end that a model's port is to an ensemble. */
kiln_link_end kiln_link_end_of(const kiln_interface *interface, const kiln_port *port);

/* Makes `shape`, which came from one end, fit the other, by adding or dropping a batch of one if
 * only one of them batches. Returns false, and leaves it alone, if it cannot fit. */
bool kiln_link_fit(const kiln_link_end *from, const kiln_link_end *to, int64_t *shape, int *rank);

typedef struct kiln_step_port {
  const char *name; /* the model's */
  size_t link;
} kiln_step_port;

typedef struct kiln_model_name {
  const char *name, *version; /* `version` is NULL for the latest */
} kiln_model_name;

typedef struct kiln_pipeline_step {
  kiln_model_name model;
  kiln_step_port *inputs, *outputs;
  size_t input_count, output_count;
  bool keeps_state;
} kiln_pipeline_step;

#define KILN_FROM_CLIENT SIZE_MAX

/* A tensor of the ensemble. */
typedef struct kiln_link {
  const char *name;
  size_t maker;    /* a step, or KILN_FROM_CLIENT */
  size_t *readers; /* steps, once for each input that it feeds */
  size_t reader_count;
} kiln_link;

typedef struct kiln_pipeline {
  kiln_pipeline_step *steps; /* as the config lists them */
  size_t step_count;
  size_t *order;    /* of the steps, each after those that it reads from */
  kiln_link *links; /* the first are the ensemble's inputs, in their order */
  size_t link_count;
  kiln_link_end *inputs, *outputs; /* the ensemble's own ports, as its steps see them */
  size_t *output_links;
  kiln_model_name *stateful; /* its sequence models, those of nested ensembles included */
  size_t stateful_count;
} kiln_pipeline;

/* Checks the config's steps against their models, and gives the outputs of `interface` the labels
 * of the steps that make them. Needs a guard on the config's arena. */
kiln_status *kiln_pipeline_build(const kiln_config *config, kiln_repository *repository,
                                 kiln_interface *interface, kiln_pipeline *out);

#endif
