/* The engine `zendnn` has a part for each framework, which is a plugin in the folder beside it. A
 * part is loaded with the first model that needs it, as each brings a whole framework. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

typedef struct part {
  const char *name;
  const kiln_model_provider *models;
} part;

typedef struct model {
  const kiln_model_provider *models;
  void *handle;
} model;

static part zentf = {"zentf"}, zentorch = {"zentorch"};
static char folder[PATH_MAX];
static pthread_mutex_t parts_lock = PTHREAD_MUTEX_INITIALIZER;

static bool caches_weights;

/* ZenDNN finds a layer's packed weights by the address of the plain ones, and never forgets them.
 * So a model that is loaded where another was would compute with the other's weights. The caches
 * are therefore off; if the user turns one on, no model's memory is ever given back. */
static void tame_caches(void) {
  static const char *const switches[] = {"ZENDNNL_MATMUL_WEIGHT_CACHE", "ZENDNNL_CONV_WEIGHT_CACHE",
                                         "ZENDNNL_ENABLE_POSTOP_CACHE", NULL};
  for (const char *const *name = switches; *name; name++) {
    const char *asked = getenv(*name);
    if (!asked) setenv(*name, "0", 0);
    caches_weights |= asked && strcmp(asked, "0") != 0;
  }
}

/* Lazily, so that a part which meets the wrong version of its framework can still say so. */
static bool open_part(part *wanted, kiln_plugin_error *error) {
  if (wanted == &zentf) { /* TensorFlow reads these as it loads */
    setenv("TF_ENABLE_ZENDNN_OPTS", "1", 1);
    setenv("TF_ENABLE_ONEDNN_OPTS", "0", 1);
  }
  char path[sizeof folder + 32];
  snprintf(path, sizeof path, "%s/zendnn/%s.so", folder, wanted->name);
  void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  void *entry = library ? dlsym(library, "kiln_plugin_entry") : NULL;
  if (!entry) return plugin_fail(error, KILN_FAILED_PRECONDITION, "%s", dlerror());
  const kiln_plugin *plugin = ((const kiln_plugin *(*)(kiln_plugin_error *))entry)(error);
  if (plugin) wanted->models = plugin->models;
  return plugin;
}

static bool load(const kiln_plugin_settings *settings, const kiln_plugin_source *source, void **out,
                 kiln_plugin_error *error) {
  part *wanted = strcmp(source->format, "torchscript") == 0 ? &zentorch : &zentf;
  pthread_mutex_lock(&parts_lock);
  const bool is_open = wanted->models || open_part(wanted, error);
  pthread_mutex_unlock(&parts_lock);
  if (!is_open) return false;
  model *made = *out = malloc(sizeof *made);
  if (!made) return plugin_out_of_memory(error);
  made->models = wanted->models;
  if (made->models->load(settings, source, &made->handle, error)) return true;
  free(made);
  return false;
}

static const kiln_signature *signature(void *loaded, size_t index) {
  const model *m = loaded;
  return m->models->signature(m->handle, index);
}

static bool run(void *loaded, kiln_plugin_call *call, kiln_plugin_error *error) {
  const model *m = loaded;
  return m->models->run(m->handle, call, error);
}

static void release_outputs(void *loaded, void *holder) {
  const model *m = loaded;
  m->models->release_outputs(m->handle, holder);
}

static void release(void *loaded) {
  model *m = loaded;
  if (!caches_weights) m->models->release(m->handle);
  free(m);
}

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  static const char *const formats[] = {"graphdef", "savedmodel", "torchscript", NULL};
  static const kiln_model_provider models = {formats,         load,   signature, run,
                                             release_outputs, release};
  static const kiln_plugin plugin = {KILN_PLUGIN_ABI, "zendnn", ZENDNN_PACKAGES, &models};
  Dl_info own;
  if (!dladdr(&plugin, &own) || !realpath(own.dli_fname, folder)) {
    plugin_fail(error, KILN_FAILED_PRECONDITION, "it cannot find its own folder");
    return NULL;
  }
  *strrchr(folder, '/') = '\0';
  tame_caches();
  return &plugin;
}
