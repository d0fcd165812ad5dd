#include "serve/served.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "serve/config_report.h"
#include "serve/datatype.h"
#include "serve/labels.h"
#include "serve/layout.h"
#include "serve/warmup.h"

static void release_model(void *model) { kiln_model_release(model); }

static void log_ports(const kiln_log_sink *log, const char *word, kiln_ports ports) {
  for (const kiln_port *port = ports.items; port < ports.items + ports.count; port++)
    kiln_log(log, KILN_LOG_INFO, "  %-6s  %s  %s %s%s%s", word, port->name,
             kiln_datatype_name(port->type), kiln_pattern_label(&port->shape).text,
             port->optional ? ", optional" : "", port->label_count ? ", with labels" : "");
}

kiln_status *kiln_served_load(const kiln_config *config, kiln_engine *engine, int64_t number,
                              const char *folder, const char *file, kiln_served *out) {
  kiln_arena *arena = config->arena;
  const uint64_t start_ns = kiln_now_ns();
  *out = (kiln_served){config->name, number, kiln_arena_printf(arena, "%" PRId64, number)};

  const kiln_backend *backend = kiln_config_next_backend(config, &(size_t){0});
  if (!file) KILN_TRY(kiln_layout_file(config, folder, &file, &backend));
  const char *path = kiln_arena_printf(arena, "%s/%s", folder, file);
  /* Triton keeps a model with external data in a folder that has the file's name. */
  const char *nested = kiln_arena_printf(arena, "%s/model.onnx", path);
  if (kiln_file_kind_of(nested)) path = nested;
  KILN_TRY(kiln_model_load(engine->context, path, &config->options, &out->model));
  kiln_arena_defer(arena, release_model, out->model);

  KILN_TRY(kiln_interface_build(config, kiln_model_signature(out->model, 0), &out->interface));
  KILN_TRY(kiln_labels_load(config, &out->interface));
  out->report = kiln_config_report(config, backend, file, &out->interface);
  uint64_t run_ns;
  KILN_TRY(kiln_warm_up(config, out->model, &out->interface, &run_ns));
  out->engine = engine;
  out->statistics = kiln_statistics_create(arena);
  KILN_TRY(kiln_scheduler_create(config, engine, out, run_ns, &out->scheduler));
  out->scheduler = kiln_scheduler_add_cache(config, engine, out->scheduler);

  kiln_log(config->log, KILN_LOG_INFO, "Model %s, version %s: loaded and warmed up in %.0f ms",
           out->name, out->version, (double)(kiln_now_ns() - start_ns) / 1e6);
  log_ports(config->log, "input", out->interface.inputs);
  log_ports(config->log, "output", out->interface.outputs);
  return NULL;
}
