#include "serve/config/backend.h"

#include <string.h>

static const kiln_backend backends[] = {
    {"onnxruntime", "onnxruntime_onnx", "model.onnx", 2, KILN_BATCH_UNLESS_LISTED},
    {"openvino", "", "model.xml", 1, KILN_BATCH_NEVER},
    {"pytorch", "pytorch_libtorch", "model.pt", 1, KILN_BATCH_NEVER},
    {"pytorch", "libtorch", "model.pt", 1, KILN_BATCH_NEVER},
    {"pytorch", "pytorch_libtorch", "model.pt2", 1, KILN_BATCH_NEVER},
    {"tensorflow", "tensorflow_savedmodel", "model.savedmodel", 2, KILN_BATCH_IF_FREE},
    {"tensorflow", "tensorflow_graphdef", "model.graphdef", 2, KILN_BATCH_IF_FREE},
    {"tensorflow", "tensorflow_savedmodel", "saved_model.pb", 2, KILN_BATCH_IF_FREE},
};

static const kiln_backend ensemble = {"", "ensemble", "", 0, KILN_BATCH_NEVER};

static const struct {
  const char *name, *platform, *file, *title, *way_forward;
} unsupported[] = {
    {"python", "", "model.py", "the Python backend",
     "move its code to the client, or export what it computes to ONNX"},
    {"tensorrt", "tensorrt_plan", "model.plan", "TensorRT",
     "serve the ONNX file that the plan was built from"},
    {"dali", "", "model.dali", "DALI",
     "decode and resize in the client, or export those steps to ONNX"},
    {"paddle", "", "model.pdmodel", "PaddlePaddle", "convert it with paddle2onnx"},
    {"xmodel", "vitis_xmodel", "model.xmodel", "an FPGA",
     "serve the TensorFlow, PyTorch or ONNX model that Vitis AI compiled it from"},
    {"migraphx", "migraphx_mxr", "model.mxr", "MIGraphX",
     "serve the ONNX file that it was compiled from"},
    {"cplusplus", "amdinfer_cpp", "model.so", "native code",
     "move that code to the client, or export what it computes to ONNX"},
};

/* As in Triton, a backend that is named decides, whatever the platform says. */
static bool is_named(const Kiln__ModelConfig *written, const char *name, const char *platform) {
  if (*written->backend) return !strcmp(written->backend, name);
  return !*written->platform || !strcmp(written->platform, platform);
}

const kiln_backend *kiln_backend_next(const kiln_config *config, size_t *cursor) {
  while (*cursor < KILN_COUNT(backends)) {
    const kiln_backend *backend = &backends[(*cursor)++];
    if (is_named(config->written, backend->name, backend->platform)) return backend;
  }
  return NULL;
}

const char *kiln_backend_file(size_t index) {
  return index < KILN_COUNT(backends) ? backends[index].file : NULL;
}

static kiln_status *choose_ensemble(kiln_config *config) {
  const Kiln__ModelConfig *written = config->written;
  config->backend = &ensemble;
  if (!kiln_config_ensemble(written))
    return kiln_config_error(config, &written->platform,
                             "an ensemble needs steps; add: ensemble_scheduling { step { ... } }");
  if (!*written->platform || !strcmp(written->platform, ensemble.platform)) return NULL;
  return kiln_config_error(config, &written->platform,
                           "only an ensemble has ensemble_scheduling; write: platform: "
                           "\"ensemble\"");
}

kiln_status *kiln_backend_choose(kiln_config *config) {
  const Kiln__ModelConfig *written = config->written;
  if (kiln_config_ensemble(written) || !strcmp(written->platform, ensemble.platform))
    return choose_ensemble(config);
  if ((config->backend = kiln_backend_next(config, &(size_t){0}))) return NULL;

  char *const *named = *written->backend ? &written->backend : &written->platform;
  const char *field = *written->backend ? "backend" : "platform";
  const char *way_forward = "export the model to ONNX";
  for (size_t i = 0; i < KILN_COUNT(unsupported); i++)
    if (is_named(written, unsupported[i].name, unsupported[i].platform))
      way_forward = unsupported[i].way_forward;
  /* Such as "onnx", or a backend's name given as the platform. */
  for (const kiln_backend *known = backends; known < backends + KILN_COUNT(backends); known++)
    if (strcasestr(known->name, *named) || strcasestr(*named, known->name))
      return kiln_config_error(config, named, "there is no %s \"%s\"; write: backend: \"%s\"",
                               field, *named, known->name);
  return kiln_config_locate(
      config, named,
      kiln_unsupported("\"%s\" models are not supported; %s, and write: backend: \"onnxruntime\"",
                       *named, way_forward));
}

bool kiln_has_suffix(const char *file, const char *suffix) {
  const char *dot = strrchr(file, '.');
  return dot && !strcmp(dot, suffix);
}

bool kiln_looks_like_model(const char *file) {
  static const char *const suffixes[] = {".onnx", ".xml",      ".pt",         ".pt2",
                                         ".pb",   ".graphdef", ".savedmodel", ".saved_model"};
  for (size_t i = 0; i < KILN_COUNT(suffixes); i++)
    if (kiln_has_suffix(file, suffixes[i])) return *file != '.';
  return false;
}

kiln_status *kiln_backend_refuse(const char *what, const char *suffix) {
  for (size_t i = 0; i < KILN_COUNT(unsupported); i++)
    if (kiln_has_suffix(unsupported[i].file, suffix))
      return kiln_unsupported("'%s' is for %s, which is not supported; %s", what,
                              unsupported[i].title, unsupported[i].way_forward);
  return NULL;
}

kiln_status *kiln_backend_check_file(const char *file) {
  const char *suffix = strrchr(file, '.');
  return suffix ? kiln_backend_refuse(file, suffix) : NULL;
}
