#include "serve/config/config_text.h"

#include <string.h>

#include "base/memory.h"
#include "serve/config/config_report.h"

typedef struct rendering {
  kiln_arena *arena;
  const char *format;
  const kiln_signature *signature;
  kiln_text *out;
} rendering;

static const char *backend_for(const char *format) {
  static const char *const backends[][2] = {{"graphdef", "tensorflow"},
                                            {"savedmodel", "tensorflow"},
                                            {"openvino", "openvino"},
                                            {"pt2", "pytorch"},
                                            {"torchscript", "pytorch"}};
  for (size_t i = 0; i < KILN_COUNT(backends); i++)
    if (!strcmp(format, backends[i][0])) return backends[i][1];
  return "onnxruntime";
}

static void render_tensors(const rendering *r, const kiln_tensor_info *tensors, size_t count,
                           bool is_input) {
  for (size_t i = 0; i < count; i++) {
    const kiln_port port = kiln_port_of(&tensors[i]);
    kiln_text_printf(r->out, "%s\n", kiln_port_text(r->arena, &port, is_input, false));
  }
}

static kiln_status *render(void *argument) {
  const rendering *r = argument;
  kiln_text_printf(r->out, "backend: \"%s\"\nmax_batch_size: 0\n", backend_for(r->format));
  render_tensors(r, r->signature->inputs, r->signature->input_count, true);
  render_tensors(r, r->signature->outputs, r->signature->output_count, false);
  return r->out->failed ? kiln_out_of_memory() : NULL;
}

kiln_status *kiln_config_text(const char *format, const kiln_signature *signature, kiln_text *out) {
  rendering r = {NULL, format, signature, out};
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &r.arena));
  kiln_status *status = kiln_arena_guard(r.arena, render, &r);
  kiln_arena_destroy(r.arena);
  return status;
}
