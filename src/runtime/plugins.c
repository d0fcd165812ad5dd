#include "runtime/plugins.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/library.h"
#include "base/memory.h"
#include "base/thread.h"

/* Those that `make plugin-NAME` builds, in the order that they are tried. */
static const struct stock {
  const char *name;
  const char *formats; /* of the whole models that it runs; NULL if it takes operators */
} stocks[] = {
    {"onnxruntime", "onnx"},
    {"tensorflow", "graphdef savedmodel"},
    {"libtorch", "torchscript"},
    {"openvino", "openvino onnx graphdef savedmodel"},
    {"zendnn", "graphdef savedmodel torchscript"},
    {"onednn"},
    {0},
};

static const char suffix[] = ".so";

static struct {
  kiln_mutex lock;
  const kiln_plugin *list[64];
  size_t count;
} loaded = {{PTHREAD_MUTEX_INITIALIZER}};

static const struct stock *find_stock(const char *name) {
  const struct stock *stock = stocks;
  while (stock->name && strcmp(name, stock->name) != 0) stock++;
  return stock->name ? stock : NULL;
}

/* A model's config may name an engine, so a name must not be able to lead out of its folder. */
static size_t name_length(const char *text) {
  return strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_");
}

/* The folders in order, each ended by a zero byte. */
static kiln_text list_folders(void) {
  kiln_text folders = {0};
  const char *rest = getenv("KILN_PLUGIN_PATH");
  if (!rest) {
    kiln_own_folder(&folders);
    kiln_text_puts(&folders, "/plugins");
  }
  for (size_t length; rest && *(rest += strspn(rest, ":")); rest += length) {
    length = strcspn(rest, ":");
    kiln_text_printf(&folders, "%.*s%c", (int)length, rest, '\0');
  }
  return folders;
}

static const char *next_folder(const kiln_text *folders, const char *folder) {
  const char *next = folder ? folder + strlen(folder) + 1 : folders->data;
  return next && !folders->failed && next < folders->data + folders->size ? next : NULL;
}

static kiln_status *refuse_missing(const char *name) {
  if (find_stock(name))
    return kiln_errorf(KILN_NOT_FOUND,
                       "the engine '%s' is not installed: `make plugin-%s` installs it", name,
                       name);
  kiln_text names = {0};
  for (const struct stock *stock = stocks; stock->name; stock++)
    kiln_text_printf(&names, "%s, ", stock->name);
  kiln_status *status = kiln_errorf(
      KILN_NOT_FOUND,
      "there is no engine '%s': expected kiln, %sfastest, or a plugin in $KILN_PLUGIN_PATH", name,
      kiln_text_string(&names));
  kiln_text_free(&names);
  return status;
}

static kiln_status *enter(const char *name, const char *path, const kiln_plugin **out) {
  kiln_any_function *entry;
  kiln_status *status = kiln_library_function(path, "kiln_plugin_entry", &entry);
  if (status)
    return kiln_status_wrap(
        status, "cannot load the plugin '%s'%s", name,
        strstr(kiln_status_message(status), "undefined symbol")
            ? ", perhaps as this process has loaded another version of a library that it needs"
            : "");
  kiln_plugin_error error = {0};
  const kiln_plugin *plugin = ((const kiln_plugin *(*)(kiln_plugin_error *))entry)(&error);
  if (!plugin) return kiln_plugin_status(name, &error);
  if (plugin->abi != KILN_PLUGIN_ABI)
    return kiln_errorf(KILN_FAILED_PRECONDITION,
                       "'%s' was built for plugin ABI %u, but this Kiln has %d: build it again",
                       path, (unsigned)plugin->abi, KILN_PLUGIN_ABI);
  if (!plugin->name || strcmp(plugin->name, name) != 0 || !plugin->library ||
      (!plugin->models && !plugin->operators))
    return kiln_errorf(KILN_FAILED_PRECONDITION,
                       "'%s' must call itself '%s', name its library, and provide something", path,
                       name);
  if (loaded.count == KILN_COUNT(loaded.list))
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "%zu plugins are loaded already", loaded.count);
  *out = loaded.list[loaded.count++] = plugin;
  return NULL;
}

static kiln_status *find(const char *name, const kiln_plugin **out) {
  for (size_t i = 0; i < loaded.count; i++) {
    *out = loaded.list[i];
    if (strcmp((*out)->name, name) == 0) return NULL;
  }
  *out = NULL;
  kiln_text folders = list_folders();
  kiln_status *status = NULL;
  for (const char *folder = NULL; !status && !*out && (folder = next_folder(&folders, folder));) {
    kiln_text path = {0};
    kiln_text_printf(&path, "%s/%s%s", folder, name, suffix);
    if (kiln_file_kind_of(kiln_text_string(&path)) != KILN_FILE_MISSING)
      status = enter(name, path.data, out);
    kiln_text_free(&path);
  }
  kiln_text_free(&folders);
  return status || *out ? status : refuse_missing(name);
}

kiln_status *kiln_plugin_get(const char *name, const kiln_plugin **out) {
  *out = NULL;
  if (strcmp(name, "dnnl") == 0 || strcmp(name, "mkldnn") == 0) name = "onednn";
  if (name[name_length(name)]) return refuse_missing(name);
  kiln_mutex_lock(&loaded.lock);
  kiln_status *status = find(name, out);
  kiln_mutex_unlock(&loaded.lock);
  return status;
}

static bool is_listed(const char *name, const char *const *names, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (strcmp(names[i], name) == 0) return true;
  return false;
}

static void free_text(void *text) { kiln_text_free(text); }

const char **kiln_plugin_names(kiln_arena *arena, size_t *count) {
  kiln_text *folders = KILN_NEW(arena, kiln_text, 1);
  *folders = list_folders();
  kiln_arena_defer(arena, free_text, folders);
  const char **found = NULL, **names = NULL;
  size_t found_count = 0;
  for (const char *folder = NULL; (folder = next_folder(folders, folder));) {
    char **files = NULL;
    size_t file_count = 0;
    kiln_status_free(kiln_folder_list(arena, folder, &files, &file_count));
    for (size_t i = 0; i < file_count; i++) {
      char *end = files[i] + name_length(files[i]);
      if (end == files[i] || strcmp(end, suffix) != 0) continue;
      *end = '\0';
      KILN_APPEND(arena, found, found_count, files[i]);
    }
  }
  *count = 0;
  for (const struct stock *stock = stocks; stock->name; stock++)
    if (is_listed(stock->name, found, found_count)) KILN_APPEND(arena, names, *count, stock->name);
  for (size_t i = 0; i < found_count; i++)
    if (!is_listed(found[i], names, *count)) KILN_APPEND(arena, names, *count, found[i]);
  return names;
}

typedef struct listing {
  kiln_arena *arena;
  kiln_engine_visitor *visit;
  void *user;
} listing;

static kiln_status *visit_all(void *argument) {
  const listing *l = argument;
  size_t count;
  const char **names = kiln_plugin_names(l->arena, &count);
  for (const struct stock *stock = stocks; stock->name; stock++)
    l->visit(l->user, stock->name, is_listed(stock->name, names, count));
  for (size_t i = 0; i < count; i++)
    if (!find_stock(names[i])) l->visit(l->user, names[i], true);
  return NULL;
}

kiln_status *kiln_engine_list(kiln_engine_visitor *visit, void *user) {
  listing l = {NULL, visit, user};
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &l.arena));
  kiln_status *status = kiln_arena_guard(l.arena, visit_all, &l);
  kiln_arena_destroy(l.arena);
  return status;
}

kiln_status *kiln_engine_formats(const char *name, const char *const **formats) {
  const kiln_plugin *plugin;
  *formats = NULL;
  KILN_TRY(kiln_plugin_get(name, &plugin));
  if (plugin && plugin->models) *formats = plugin->models->formats;
  return NULL;
}

bool kiln_plugin_may_run(const char *name, const char *format) {
  const struct stock *stock = find_stock(name);
  return !stock || !stock->formats || strstr(stock->formats, format);
}

const char *kiln_plugin_to_install(const char *format) {
  const struct stock *stock = stocks;
  while (stock->name && !(stock->formats && strstr(stock->formats, format))) stock++;
  return stock->name;
}

bool kiln_plugin_reads(const kiln_plugin *plugin, const char *format) {
  for (const char *const *known = plugin->models ? plugin->models->formats : NULL; known && *known;
       known++)
    if (strcmp(*known, format) == 0) return true;
  return false;
}
