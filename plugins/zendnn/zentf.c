/* TensorFlow with zentf, a pluggable device that puts ZenDNN's kernels into graphs. */
#include <dlfcn.h>
#include <string.h>

#include "common/error.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/provider.h"
#include "tensorflow/session.h"

static void (*set_openmp_threads)(int);

/* ZenDNN starts OpenMP teams, from the calling thread, where TensorFlow would use its pool. */
static bool run(void *session, kiln_plugin_call *call, kiln_plugin_error *error) {
  set_openmp_threads(((const tf_session *)session)->threads);
  return tf_run(session, call, error);
}

static kiln_status *load_zentf(void) {
  if (strcmp(TF_Version(), ZENTF_TENSORFLOW) != 0)
    return kiln_errorf(KILN_FAILED_PRECONDITION,
                       "it needs TensorFlow " ZENTF_TENSORFLOW
                       ", but this process has loaded %s already, and can hold only one",
                       TF_Version());
  TF_Status *outcome = TF_NewStatus();
  TF_LoadPluggableDeviceLibrary(ZENTF_LIBRARY, outcome);
  kiln_status *status = tf_outcome(outcome);
  TF_DeleteStatus(outcome);
  KILN_TRY(status);
  set_openmp_threads =
      (void (*)(int))dlsym(dlopen(ZENTF_LIBRARY, RTLD_LAZY), "omp_set_num_threads");
  return set_openmp_threads ? NULL : kiln_errorf(KILN_FAILED_PRECONDITION, "%s", dlerror());
}

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  static kiln_model_provider models;
  static const kiln_plugin plugin = {KILN_PLUGIN_ABI, "zentf", ZENDNN_PACKAGES, &models};
  if (!tf_report(load_zentf(), error)) return NULL;
  models = *tensorflow_start(true);
  models.run = run;
  return &plugin;
}
