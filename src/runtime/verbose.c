/* The lines of KILN_VERBOSE. They are written once a run is over, so they cost its layers no time.
 */
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "runtime/run.h"

/* As in logfmt, a value is quoted if it could be taken for more than one. */
static void add_field(kiln_text *line, const char *key, const char *value) {
  const char *quote = !*value || value[strcspn(value, " =\"\\")] ? "\"" : "";
  kiln_text_printf(line, " %s=%s", key, quote);
  for (const char *c = value; *c; c++) {
    if (*c == '"' || *c == '\\') kiln_text_puts(line, "\\");
    kiln_text_append(line, c, 1);
  }
  kiln_text_puts(line, quote);
}

void kiln_log_layers(const kiln_run *run) {
  static _Atomic uint64_t runs;
  const uint64_t number = ++runs;
  for (size_t i = 0; i < run->layer_count; i++) {
    const kiln_layer *layer = &run->layers[i];
    kiln_text line = {0};
    add_field(&line, "layer", layer->name);
    add_field(&line, "op", layer->op);
    add_field(&line, "provider", layer->provider);
    add_field(&line, "kernel", layer->kernel);
    add_field(&line, "isa", layer->isa);
    add_field(&line, "precision", layer->precision);
    add_field(&line, "shape", kiln_dims_label(layer->shape, layer->rank).text);
    kiln_log(&run->model->context->log, KILN_LOG_INFO,
             "run=%" PRIu64 "%s calls=%" PRIu64 " ms=%.4f", number, kiln_text_string(&line),
             layer->calls, (double)layer->duration_ns / 1e6);
    kiln_text_free(&line);
  }
}
