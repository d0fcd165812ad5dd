/* What the files of the ONNX Runtime plugin share. */
#ifndef KILN_PLUGINS_ONNXRUNTIME_SESSION_H
#define KILN_PLUGINS_ONNXRUNTIME_SESSION_H

#include <onnxruntime_c_api.h>

#include "common/error.h"
#include "common/signature.h"

/* Set once, by the entry point. */
extern const OrtApi *ort;
extern OrtAllocator *ort_allocator;
extern OrtMemoryInfo *ort_host_memory;

typedef struct ort_model {
  OrtSession *session;
  plugin_signature signature;
} ort_model;

/* Consumes `status`, and returns whether it stood for success. */
bool ort_ok(OrtStatus *status, kiln_plugin_error *error);

/* Both number types as ONNX does, but ONNX Runtime packs those that are narrower than a byte. */
static inline bool ort_passes(kiln_type type) { return type <= KILN_FLOAT8_E5M2FNUZ; }

/* Has the session copy the weights that lie beside the file at `path`, and creates it. */
bool ort_open_file(const OrtEnv *environment, const char *path, OrtSessionOptions *options,
                   OrtSession **out, kiln_plugin_error *error);
/* Fills in the model's signature. */
bool ort_describe(ort_model *model, const kiln_plugin_source *source, kiln_plugin_error *error);

bool ort_run(void *model, kiln_plugin_call *call, kiln_plugin_error *error);
void ort_release_outputs(void *model, void *holder);

#endif
