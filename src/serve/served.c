#include "serve/served.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "serve/config/amd/amd.h"
#include "serve/config/backend.h"
#include "serve/config/config_report.h"
#include "serve/config/labels.h"
#include "serve/control/warmup.h"
#include "serve/datatype.h"
#include "serve/schedule/ensemble.h"
#include "serve/schedule/sequence.h"

static void release_model(void *model) { kiln_model_release(model); }

void kiln_served_index_inputs(kiln_arena *arena, kiln_served *served) {
  const kiln_ports inputs = served->interface.inputs;
  served->inputs_by_name = (kiln_map){arena};
  for (kiln_port *port = inputs.items; port < inputs.items + inputs.count; port++)
    kiln_map_put(&served->inputs_by_name, port->name, strlen(port->name), port);
}

const kiln_port *kiln_served_input(const kiln_served *served, kiln_string name) {
  const kiln_port *port = kiln_map_get(&served->inputs_by_name, name.data, name.size);
  const kiln_ports inputs = served->interface.inputs;
  for (size_t i = 0; !port && i < inputs.count; i++) {
    const kiln_tensor_info *tensor = inputs.items[i].tensor;
    for (size_t a = 0; tensor && tensor->alias_count && a <= tensor->alias_count; a++) {
      const char *other = a ? tensor->aliases[a - 1] : tensor->name;
      if (strlen(other) == name.size && !memcmp(other, name.data, name.size))
        port = &inputs.items[i];
    }
  }
  return port;
}

static void log_ports(const kiln_log_sink *log, const char *word, kiln_ports ports) {
  for (const kiln_port *port = ports.items; port < ports.items + ports.count; port++)
    kiln_log(log, KILN_LOG_INFO, "  %-6s  %s  %s %s%s%s", word, port->name,
             kiln_datatype_name(port->type), kiln_pattern_label(&port->shape).text,
             port->optional ? ", optional" : "", port->label_count ? ", with labels" : "");
}

void kiln_served_announce(const kiln_served *served, const kiln_log_sink *log) {
  kiln_log(log, KILN_LOG_INFO, "Model %s, version %s: loaded%s in %.0f ms", served->name,
           served->version, served->model ? " and warmed up" : "", (double)served->load_ns / 1e6);
  if (served->model)
    kiln_log(log, KILN_LOG_INFO, "  weight cache: %s", kiln_model_weight_cache(served->model));
  log_ports(log, "input", served->interface.inputs);
  log_ports(log, "output", served->interface.outputs);
  while ((served = served->next))
    kiln_log(log, KILN_LOG_INFO, "  and signature %s", served->signature->name);
}

static kiln_status *read_model(kiln_config *config, const char *folder, const char *file,
                               kiln_served *served, kiln_verdict *verdict) {
  const char *path = kiln_arena_printf(config->arena, "%s/%s", folder, file);
  /* Triton keeps a model with external data in a folder that has the file's name. */
  const char *nested = kiln_arena_printf(config->arena, "%s/model.onnx", path);
  if (kiln_file_kind_of(nested)) path = nested;
  kiln_status *status = kiln_model_load(config->context, path, &config->options, &served->model);
  if (kiln_status_code(status) == KILN_UNIMPLEMENTED) *verdict = KILN_VERDICT_NEEDS_PLUGIN;
  KILN_TRY(status);
  kiln_arena_defer(config->arena, release_model, served->model);
  return NULL;
}

/* The protocols carry one tensor under each name, and every output that is asked for. */
static kiln_status *check_ports(const kiln_model *model) {
  const kiln_signature *s = kiln_model_signature(model, 0);
  for (size_t i = 0; i < s->input_count + s->output_count; i++) {
    const bool is_input = i < s->input_count;
    const kiln_tensor_info *port = is_input ? &s->inputs[i] : &s->outputs[i - s->input_count];
    if (port->sequence || (port->optional && !is_input))
      return kiln_unsupported("%s '%s' is %s, which the protocols cannot carry: expected a tensor",
                              is_input ? "input" : "output", port->name,
                              port->sequence ? "a sequence" : "optional");
  }
  return NULL;
}

static kiln_status *load_model(kiln_config *config, const kiln_version_folder *folder,
                               kiln_served *served, kiln_verdict *verdict) {
  const char *file = folder->file;
  if (!file) KILN_TRY(kiln_layout_file(config, folder->path, &file));
  KILN_TRY(read_model(config, folder->path, file, served, verdict));
  KILN_TRY(check_ports(served->model));
  const kiln_signature *signature = served->signature = kiln_model_signature(served->model, 0);
  KILN_TRY(kiln_sequence_signature(config, served->signature, &signature));
  if (config->from_amd) KILN_TRY(kiln_amd_fit_shapes(config, signature));
  KILN_TRY(kiln_interface_build(config, signature, &served->interface));
  KILN_TRY(kiln_labels_load(config, &served->interface));
  served->report = kiln_config_report(config, file, &served->interface);

  const bool has_sequences =
      config->written->scheduler_case == KILN__MODEL_CONFIG__SCHEDULER_SEQUENCE_BATCHING;
  kiln_interface whole = served->interface;
  if (has_sequences) KILN_TRY(kiln_sequence_whole_interface(config, served, &whole));
  uint64_t run_ns;
  KILN_TRY(kiln_warm_up(config, served->model, &whole, &run_ns));
  if (has_sequences) return kiln_sequence_scheduler_create(config, served->engine, served, run_ns);
  return kiln_scheduler_create(config, served->engine, served, run_ns, &served->scheduler);
}

static kiln_status *load_ensemble(const kiln_config *config, kiln_repository *repository,
                                  kiln_served *served) {
  if (config->from_amd) kiln_amd_pin_stages(config, served->number);
  KILN_TRY(kiln_ensemble_load(config, repository, served));
  served->report = kiln_config_report(config, "", &served->interface);
  return kiln_labels_load(config, &served->interface);
}

kiln_status *kiln_served_load(kiln_config *config, kiln_engine *engine, kiln_repository *repository,
                              const kiln_version_folder *folder, kiln_served *out,
                              kiln_verdict *verdict) {
  const uint64_t start_ns = kiln_now_ns();
  *out = (kiln_served){config->name, folder->number,
                       kiln_arena_printf(config->arena, "%" PRId64, folder->number),
                       .engine = engine, .statistics = kiln_statistics_create(config->arena)};
  KILN_TRY(kiln_config_ensemble(config->written) ? load_ensemble(config, repository, out)
                                                 : load_model(config, folder, out, verdict));
  kiln_served_index_inputs(config->arena, out);
  kiln_served_add_signatures(config, out);
  out->scheduler = kiln_scheduler_add_cache(config, engine, out->scheduler);
  out->load_ns = kiln_now_ns() - start_ns;
  return NULL;
}
