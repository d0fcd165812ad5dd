/* The engine "onnxruntime": its settings, and the life of a session. */
#include <stdio.h>
#include <stdlib.h>

#include "common/onnx_files.h"
#include "onnxruntime/session.h"

const OrtApi *ort;
OrtAllocator *ort_allocator;
OrtMemoryInfo *ort_host_memory;
static OrtEnv *environment;

static kiln_code code_of(OrtErrorCode code) {
  switch (code) {
    case ORT_NO_SUCHFILE:
      return KILN_NOT_FOUND;
    case ORT_NOT_IMPLEMENTED:
      return KILN_UNIMPLEMENTED;
    case ORT_ENGINE_ERROR:
      return KILN_INTERNAL;
    /* Its kernels report sizes that do not fit as a plain failure. */
    default:
      return KILN_INVALID_ARGUMENT;
  }
}

bool ort_ok(OrtStatus *status, kiln_plugin_error *error) {
  if (!status) return true;
  plugin_fail(error, code_of(ort->GetErrorCode(status)), "%s", ort->GetErrorMessage(status));
  ort->ReleaseStatus(status);
  return false;
}

/* Its errors are also returned, and its warnings are advice on the file. */
static void pass_line(void *user, OrtLoggingLevel severity, const char *category, const char *id,
                      const char *place, const char *message) {
  (void)severity, (void)category, (void)id, (void)place;
  const kiln_log_sink *log = user;
  kiln_plugin_error line;
  plugin_fail(&line, KILN_OK, "onnxruntime: %s", message);
  log->write(log->user, KILN_LOG_DEBUG, line.message);
}

static bool configure(OrtSessionOptions *options, const kiln_plugin_settings *settings,
                      kiln_plugin_error *error) {
  /* Its threads spin between the nodes of a run, and with this no longer. */
  return ort_ok(ort->AddSessionConfigEntry(options, "session.force_spinning_stop", "1"), error) &&
         ort_ok(ort->SetIntraOpNumThreads(options, settings->threads), error) &&
         ort_ok(ort->SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_WARNING), error) &&
         ort_ok(ort->SetUserLoggingFunction(options, pass_line, (void *)&settings->log), error);
}

static bool open_source(const kiln_plugin_source *source, OrtSessionOptions *options,
                        OrtSession **out, kiln_plugin_error *error) {
  if (source->path) return ort_open_file(environment, source->path, options, out, error);
  return plugin_refuse_weight_files(source, error) &&
         ort_ok(ort->CreateSessionFromArray(environment, source->data, source->bytes, options, out),
                error);
}

static void release(void *handle) {
  ort_model *model = handle;
  ort->ReleaseSession(model->session);
  plugin_signature_free(&model->signature);
  free(model);
}

static bool load(const kiln_plugin_settings *settings, const kiln_plugin_source *source, void **out,
                 kiln_plugin_error *error) {
  ort_model *model = calloc(1, sizeof *model);
  if (!model) return plugin_out_of_memory(error);
  OrtSessionOptions *options = NULL;
  const bool is_loaded =
      ort_ok(ort->CreateSessionOptions(&options), error) && configure(options, settings, error) &&
      open_source(source, options, &model->session, error) && ort_describe(model, source, error);
  ort->ReleaseSessionOptions(options);
  if (is_loaded)
    *out = model;
  else
    release(model);
  return is_loaded;
}

static const kiln_signature *signature(void *handle, size_t index) {
  return index ? NULL : &((ort_model *)handle)->signature.view;
}

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  static const char *const formats[] = {"onnx", NULL};
  static const kiln_model_provider models = {formats, load, signature, ort_run, ort_release_outputs,
                                             release};
  static char library[64];
  static const kiln_plugin plugin = {KILN_PLUGIN_ABI, "onnxruntime", library, &models};

  /* DisableTelemetryEvents comes too late for the uploader and the stored ID of the machine. */
  if (setenv("ORT_DISABLE_TELEMETRY", "1", true) != 0) {
    plugin_out_of_memory(error);
    return NULL;
  }
  snprintf(library, sizeof library, "ONNX Runtime %s", OrtGetApiBase()->GetVersionString());
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  const bool works =
      (ort || plugin_fail(error, KILN_FAILED_PRECONDITION, "%s is too old", library)) &&
      ort_ok(ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "kiln", &environment), error) &&
      ort_ok(ort->DisableTelemetryEvents(environment), error) &&
      ort_ok(ort->GetAllocatorWithDefaultOptions(&ort_allocator), error) &&
      ort_ok(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &ort_host_memory),
             error);
  return works ? &plugin : NULL;
}
