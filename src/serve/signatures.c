/* The signatures of a SavedModel after its first, each served as if it were a model. */
#include <string.h>

#include "base/log.h"
#include "serve/config/config_report.h"
#include "serve/served.h"

const kiln_served *kiln_served_signature(const kiln_served *served, const char *name) {
  while (served && strcmp(kiln_served_signature_name(served), name) != 0) served = served->next;
  return served;
}

const char *kiln_served_signature_name(const kiln_served *served) {
  return served->signature ? served->signature->name : KILN_SERVING_DEFAULT;
}

/* What a config says of tensors is about the first signature. Its queue settings are for all. */
static kiln_config config_for_others(const kiln_config *config) {
  kiln_config other = *config;
  Kiln__ModelConfig *written = kiln_arena_copy(config->arena, config->written, sizeof *written);
  other.written = written;
  other.completion.disabled = false;
  if (written->max_batch_size) {
    other.completion.has_batch_size = true;
    other.completion.batch_size = written->max_batch_size;
  }
  written->max_batch_size = 0;
  written->n_input = written->n_output = 0;
  if (written->scheduler_case != KILN__MODEL_CONFIG__SCHEDULER_DYNAMIC_BATCHING)
    written->scheduler_case = KILN__MODEL_CONFIG__SCHEDULER__NOT_SET;
  return other;
}

static kiln_status *serve(const kiln_config *config, kiln_served *served) {
  KILN_TRY(kiln_interface_build(config, served->signature, &served->interface));
  served->report =
      kiln_config_report(config, served->report->default_model_filename, &served->interface);
  kiln_served_index_inputs(config->arena, served);
  return kiln_scheduler_create(config, served->engine, served, UINT64_MAX, &served->scheduler);
}

void kiln_served_add_signatures(const kiln_config *config, kiln_served *first) {
  const kiln_config others = config_for_others(config);
  const kiln_served **tail = &first->next;
  const kiln_signature *signature;
  for (size_t i = 1; first->model && (signature = kiln_model_signature(first->model, i)); i++) {
    kiln_served *served = kiln_arena_copy(config->arena, first, sizeof *first);
    served->signature = signature;
    served->next = NULL;
    kiln_status *status = serve(&others, served);
    if (status) {
      kiln_log(config->log, KILN_LOG_WARNING, "model '%s': left out signature '%s': %s",
               config->name, signature->name, kiln_status_message(status));
      kiln_status_free(status);
      continue;
    }
    *tail = served;
    tail = &served->next;
  }
}
