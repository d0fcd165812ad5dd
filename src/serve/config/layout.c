#include "serve/config/layout.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "serve/config/backend.h"
#include "serve/config/config_text.h"

bool kiln_version_parse(const char *text, int64_t *out) {
  errno = 0;
  *out = strtoll(text, NULL, 10);
  return *text && !text[strspn(text, "0123456789")] && !errno;
}

/* Cuts the last part off `path`, and returns it. */
static char *pop_name(char *path) {
  char *slash = strrchr(path, '/');
  if (!slash) return path;
  *slash = '\0';
  return slash + 1;
}

/* Whether a name is the one that its format always has, which says nothing of the model. */
static bool is_generic(const char *name) {
  const char *dot = strrchr(name, '.');
  const size_t stem = dot ? (size_t)(dot - name) : strlen(name);
  return (stem == strlen("model") && !strncmp(name, "model", stem)) ||
         !strcmp(name, "saved_model.pb");
}

void kiln_served_name(const char *path, kiln_text *out) {
  /* Only folders are resolved: a link to a file, as in a download cache, has the better name. */
  const bool is_folder = kiln_file_kind_of(path) == KILN_FILE_FOLDER;
  const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
  const char *dot = strrchr(file, '.');
  const size_t stem = dot && dot != file ? (size_t)(dot - file) : strlen(file);
  char *folder = NULL;
  if (is_folder || is_generic(file)) {
    char *given = strndup(path, is_folder ? strlen(path) : (size_t)(file - path));
    folder = given ? realpath(*given ? given : ".", NULL) : NULL;
    free(given);
  }
  const char *name = folder ? pop_name(folder) : "";
  if (is_generic(name) && kiln_looks_like_model(name)) name = pop_name(folder);
  if (folder && kiln_version_parse(name, &(int64_t){0})) name = pop_name(folder);
  kiln_text_append(out, *name ? name : file, *name ? strlen(name) : stem);
  free(folder);
}

static int compare_versions(const void *a, const void *b) {
  const kiln_version_folder *x = a, *y = b;
  return x->number != y->number ? (x->number > y->number ? 1 : -1) : strcmp(x->path, y->path);
}

static kiln_file_kind kind_in(const kiln_config *config, const char *folder, const char *name) {
  return kiln_file_kind_of(kiln_arena_printf(config->arena, "%s/%s", folder, name));
}

/* A model runs without a config, so nothing else would show that one was missed. */
static void report_stray_config(const kiln_config *config, const char *name) {
  if (kiln_version_parse(name, &(int64_t){0}))
    name = kiln_arena_printf(config->arena, "%s/config.pbtxt", name);
  if (strcasestr(name, ".pbt") && kind_in(config, config->folder, name))
    kiln_log(config->log, KILN_LOG_WARNING,
             "model '%s': '%s' is not read; a config belongs in '%s/config.pbtxt'", config->name,
             name, config->folder);
}

static kiln_status *list_versions(const kiln_config *config, kiln_version_folder **out,
                                  size_t *count) {
  char **names;
  size_t name_count;
  KILN_TRY(kiln_folder_list(config->arena, config->folder, &names, &name_count));
  kiln_version_folder *found = *out = KILN_NEW(config->arena, kiln_version_folder, name_count + 1);
  *count = 0;
  for (size_t i = 0; i < name_count; i++) {
    if (!config->origin) report_stray_config(config, names[i]);
    found[*count].path = kiln_arena_printf(config->arena, "%s/%s", config->folder, names[i]);
    *count += kiln_version_parse(names[i], &found[*count].number) &&
              kiln_file_kind_of(found[*count].path) == KILN_FILE_FOLDER;
  }
  qsort(found, *count, sizeof *found, compare_versions);
  for (size_t i = 1; i < *count; i++)
    if (found[i].number == found[i - 1].number)
      return kiln_invalid("folders '%s' and '%s' are both version %" PRId64 "; remove one",
                          found[i - 1].path, found[i].path, found[i].number);
  if (!*count && config->declared)
    return kiln_errorf(
        KILN_NOT_FOUND, "No versions of servable %s found under base path %s; %s", config->name,
        config->folder,
        kiln_file_kind_of(kiln_arena_printf(config->arena, "%s/saved_model.pb", config->folder))
            ? "that is a SavedModel itself, and a base path holds one as '1', '2' and so on"
            : "a model belongs in a folder there whose name is a number, such as '1'");
  /* An ensemble's version folder is empty, so git and object stores lose it. */
  if (!*count && (config->standalone || kiln_config_ensemble(config->written)))
    found[(*count)++] = (kiln_version_folder){1, config->folder};
  if (*count) return NULL;
  return kiln_errorf(KILN_NOT_FOUND, "no version folder; the model belongs in '%s/1/model.onnx'",
                     config->folder);
}

static void keep_specific(const kiln_config *config, const Kiln__VersionPolicy__Specific *policy,
                          kiln_version_folder *versions, size_t *count) {
  bool *wanted = KILN_NEW(config->arena, bool, *count);
  for (size_t p = 0; p < policy->n_versions; p++) {
    size_t v = 0;
    while (v < *count && versions[v].number != policy->versions[p]) v++;
    if (v < *count)
      wanted[v] = true;
    else
      kiln_log(config->log, KILN_LOG_WARNING,
               "model '%s': version_policy names version %" PRId64 ", which has no folder",
               config->name, policy->versions[p]);
  }
  size_t kept = 0;
  for (size_t v = 0; v < *count; v++)
    if (wanted[v]) versions[kept++] = versions[v];
  *count = kept;
}

kiln_status *kiln_layout_versions(const kiln_config *config, kiln_version_folder **out,
                                  size_t *count) {
  KILN_TRY(list_versions(config, out, count));
  const Kiln__VersionPolicy *policy = config->written->version_policy;
  const int64_t newest = (*out)[*count - 1].number;
  const Kiln__VersionPolicy__ChoiceCase choice = policy ? policy->choice_case : 0;
  if (choice == KILN__VERSION_POLICY__CHOICE_SPECIFIC) {
    keep_specific(config, policy->specific, *out, count);
  } else if (choice != KILN__VERSION_POLICY__CHOICE_ALL) {
    const size_t kept = KILN_MIN(*count, choice ? policy->latest->num_versions : 1);
    *out += *count - kept;
    *count = kept;
  }
  if (*count) return NULL;
  if (config->declared)
    return kiln_errorf(KILN_NOT_FOUND, "'%s' has none of the versions that the policy names",
                       config->folder);
  return kiln_config_error(config, policy,
                           "version_policy chooses no version that has a folder; for the newest, "
                           "write: version_policy { specific { versions: [%" PRId64 "] } }",
                           newest);
}

/* Files that frameworks save under these names load, or get the engine's advice on exporting. */
static bool is_saved_by_framework(const char *file) {
  static const char *const names[] = {"model.h5", "model.keras", "model.pth", "model.safetensors",
                                      "model.tflite"};
  for (size_t i = 0; i < KILN_COUNT(names); i++)
    if (!strcmp(file, names[i])) return true;
  return false;
}

static kiln_status *no_model_file(const kiln_config *config, const char *folder, const char *wanted,
                                  const char **file) {
  char **names;
  size_t count, model_files = 0;
  KILN_TRY(kiln_folder_list(config->arena, folder, &names, &count));
  for (size_t i = 0; i < count; i++)
    if (kiln_looks_like_model(names[i]) && !model_files++) *file = names[i];
  if (config->standalone && model_files == 1 && !*config->written->default_model_filename)
    return NULL;
  for (size_t i = 0; !model_files && i < count; i++)
    if (!strncmp(names[i], "model.", strlen("model."))) KILN_TRY(kiln_backend_check_file(names[i]));
  for (size_t i = 0; !model_files && !*config->written->default_model_filename && i < count; i++)
    if (is_saved_by_framework(*file = names[i])) return NULL;
  const char *advice = "";
  if (model_files)
    advice = kiln_arena_printf(config->arena,
                               "; rename '%s', or write in config.pbtxt: "
                               "default_model_filename: \"%s\"",
                               *file, *file);
  else if (!strcmp(folder, config->folder))
    advice = " and no version folder; for a folder of models, use --model-repository";
  return kiln_errorf(KILN_NOT_FOUND, "'%s' holds no %s%s", folder, wanted, advice);
}

/* AMD's server takes the one file that is there, whatever its name. */
static kiln_status *find_sole_file(const kiln_config *config, const char *folder,
                                   const char **file) {
  char **names;
  size_t count, files = 0, model_files = 0;
  KILN_TRY(kiln_folder_list(config->arena, folder, &names, &count));
  for (size_t i = 0; i < count; i++) {
    if (*names[i] == '.') continue;
    const bool is_model = kiln_looks_like_model(names[i]);
    if (is_model && model_files++)
      return kiln_invalid("'%s' holds both '%s' and '%s'; remove one, or write in %s: id = \"%s\"",
                          folder, *file, names[i], config->origin, *file);
    if (is_model || !model_files) *file = names[i];
    files++;
  }
  if (model_files || files == 1) return kiln_backend_check_file(*file);
  return kiln_errorf(KILN_NOT_FOUND, "'%s' holds no .pb, .pt or .onnx file", folder);
}

kiln_status *kiln_layout_file(kiln_config *config, const char *folder, const char **file) {
  const char *named = config->written->default_model_filename;
  KILN_TRY(kiln_backend_check_file(named));
  if (config->from_amd) {
    *file = named;
    return *named ? NULL : find_sole_file(config, folder, file);
  }
  const kiln_backend *backend;
  for (size_t cursor = 0; (backend = kiln_backend_next(config, &cursor));) {
    *file = *named ? named : backend->file;
    if (!kind_in(config, folder, *file)) continue;
    config->backend = backend;
    return NULL;
  }
  /* Kiln's engine runs any format, whichever backend the config names. */
  for (size_t i = 0; !*named && (*file = kiln_backend_file(i)); i++)
    if (kind_in(config, folder, *file)) return NULL;
  return no_model_file(config, folder, *named ? named : config->backend->file, file);
}
