#include "serve/config/labels.h"

#include "base/file.h"
#include "base/log.h"
#include "formats/plain_text.h"
#include "serve/control/stamp.h"

enum { COPY_SECONDS = 10 };

static kiln_status *read_labels(const kiln_config *config, const char *name, kiln_port *port) {
  kiln_string bytes;
  const char *text;
  KILN_TRY(kiln_config_read_file(config, name, &bytes));
  KILN_TRY_IN(kiln_plain_text(config->arena, bytes, &text), "%s", name);
  port->labels = kiln_text_lines(config->arena, text, &port->label_count);
  while (port->label_count && !port->labels[port->label_count - 1].size) port->label_count--;
  return NULL;
}

/* 0 if that depends on the request. */
static size_t class_count(const kiln_port *port, bool batched) {
  size_t count = port->shape.rank >= 0;
  for (int i = batched; i < port->shape.rank; i++)
    if (port->shape.dims[i] < 0 || !kiln_size_mul(count, (size_t)port->shape.dims[i], &count))
      return 0;
  return count;
}

static void adopt_labels_txt(const kiln_config *config, kiln_interface *interface) {
  if (!kiln_file_kind_of(kiln_arena_printf(config->arena, "%s/labels.txt", config->folder))) return;
  kiln_port found = {0};
  kiln_status *status = read_labels(config, "labels.txt", &found);
  bool used = false;
  for (size_t i = 0; found.label_count && i < interface->outputs.count; i++) {
    kiln_port *port = &interface->outputs.items[i];
    if (class_count(port, interface->batched) != found.label_count) continue;
    port->labels = found.labels;
    port->label_count = found.label_count;
    used = true;
  }
  if (!status && !used)
    status = kiln_invalid("no output has %zu classes, one for each line", found.label_count);
  if (status)
    kiln_log(config->log, KILN_LOG_WARNING, "model '%s': labels.txt is not used: %s", config->name,
             kiln_status_message(status));
  kiln_status_free(status);
}

kiln_status *kiln_labels_load(const kiln_config *config, kiln_interface *interface) {
  bool named = false;
  for (size_t i = 0; i < config->written->n_output; i++) {
    char *const *name = &config->written->output[i]->label_filename;
    if (!**name) continue;
    named = true;
    kiln_port *port = &interface->outputs.items[i];
    kiln_status *status = read_labels(config, *name, port);
    if (status) return kiln_config_locate(config, name, kiln_status_wrap(status, "label_filename"));
    const size_t classes = class_count(port, interface->batched);
    if (classes && classes != port->label_count)
      kiln_log(config->log, KILN_LOG_WARNING,
               "model '%s': %s has %zu lines, but output '%s' has %zu classes", config->name, *name,
               port->label_count, port->name, classes);
  }
  if (!named && config->standalone) adopt_labels_txt(config, interface);
  return NULL;
}

static bool has_all_labels(const kiln_interface *interface, const char *output) {
  const kiln_port *port = interface ? kiln_ports_find(interface->outputs, output) : NULL;
  return port && port->label_count && port->label_count >= class_count(port, interface->batched);
}

kiln_status *kiln_labels_check_whole(const kiln_config *config, const kiln_interface *interface,
                                     const kiln_interface *replaced) {
  for (size_t i = 0; i < config->written->n_output; i++) {
    const char *name = config->written->output[i]->label_filename;
    const kiln_port *port = &interface->outputs.items[i];
    if (!*name || has_all_labels(interface, port->name)) continue;
    const bool had_all = has_all_labels(replaced, port->name);
    const char *path = kiln_arena_printf(config->arena, "%s/%s", config->folder, name);
    if (had_all || kiln_changed_within(path, COPY_SECONDS))
      return kiln_errorf(had_all ? KILN_FAILED_PRECONDITION : KILN_UNAVAILABLE,
                         "%s has %zu lines, too few for output '%s', so it may be cut short; %s",
                         name, port->label_count, port->name,
                         had_all ? "give it a line for each class" : "waiting for more");
  }
  return NULL;
}
