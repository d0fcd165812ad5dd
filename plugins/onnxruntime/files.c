/* Left to itself, a session keeps the files of external weights mapped: its answers change when
 * they are overwritten. What it is handed in memory, it copies. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/onnx_files.h"
#include "onnxruntime/session.h"

typedef struct mapped_file {
  struct mapped_file *next;
  char *data;
  size_t bytes;
  char name[];
} mapped_file;

/* Puts the file at the head of `*list`. */
static bool map_file(const char *path, kiln_string name, mapped_file **list,
                     kiln_plugin_error *error) {
  mapped_file *file = calloc(1, sizeof *file + name.size + 1);
  if (!file) {
    plugin_out_of_memory(error);
    return false;
  }
  memcpy(file->name, name.data, name.size);
  file->next = *list;
  *list = file;
  struct stat facts;
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  void *data = descriptor < 0 || fstat(descriptor, &facts) != 0
                   ? MAP_FAILED
                   : mmap(NULL, facts.st_size + 1, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) {
    plugin_fail(error, errno == ENOENT ? KILN_NOT_FOUND : KILN_INVALID_ARGUMENT,
                "cannot read '%s': %s", path, strerror(errno));
  } else {
    file->data = data;
    file->bytes = facts.st_size;
  }
  if (descriptor >= 0) close(descriptor);
  return data != MAP_FAILED;
}

static bool is_mapped(const mapped_file *file, kiln_string name) {
  while (file && (strlen(file->name) != name.size || memcmp(file->name, name.data, name.size) != 0))
    file = file->next;
  return file;
}

/* The folder that holds `path`, with links followed, and a slash. */
static bool real_folder(const char *path, char *out) {
  if (!realpath(path, out)) return false;
  strrchr(out, '/')[1] = '\0';
  return true;
}

static bool starts_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

/* As ONNX Runtime has it: weights lie in the model's folder, or in that of the file that the model
 * is a link to, as in a Hugging Face cache. */
static bool find_weights(const char *model, kiln_string name, char *out, kiln_plugin_error *error) {
  char joined[PATH_MAX], folder[PATH_MAX];
  const char *slash = strrchr(model, '/');
  const int stem = slash ? (int)(slash + 1 - model) : 0;
  snprintf(joined, sizeof joined, "%.*s%.*s", stem, model, (int)name.size, name.data);
  if (!realpath(joined, out))
    return plugin_fail(error, KILN_NOT_FOUND, "cannot read '%s': %s", joined, strerror(errno));
  if (real_folder(model, folder) && starts_with(out, folder)) return true;
  snprintf(joined, sizeof joined, "%.*s.", stem, model);
  if (realpath(joined, folder) && starts_with(out, folder) && out[strlen(folder)] == '/')
    return true;
  return plugin_fail(error, KILN_INVALID_ARGUMENT, "its weights in '%.*s' lie outside its folder",
                     (int)name.size, name.data);
}

static bool hand_over_weights(const char *path, OrtSessionOptions *options, mapped_file **files,
                              kiln_plugin_error *error) {
  if (!map_file(path, (kiln_string){""}, files, error)) return false;
  kiln_string rest = {(*files)->data, (*files)->bytes};
  for (kiln_string name; (name = plugin_next_weight_file(&rest)).data;) {
    if (is_mapped(*files, name)) continue;
    char found[PATH_MAX];
    if (!find_weights(path, name, found, error) || !map_file(found, name, files, error))
      return false;
    const mapped_file *file = *files;
    if (!ort_ok(ort->AddExternalInitializersFromFilesInMemory(options, &(const char *){file->name},
                                                              &file->data, &file->bytes, 1),
                error))
      return false;
  }
  return true;
}

bool ort_open_file(const OrtEnv *environment, const char *path, OrtSessionOptions *options,
                   OrtSession **out, kiln_plugin_error *error) {
  mapped_file *files = NULL;
  const bool is_open = hand_over_weights(path, options, &files, error) &&
                       ort_ok(ort->CreateSession(environment, path, options, out), error);
  while (files) {
    mapped_file *file = files;
    files = file->next;
    if (file->data) munmap(file->data, file->bytes + 1);
    free(file);
  }
  return is_open;
}
