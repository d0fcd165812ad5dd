#include "serve/control/upload.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

enum { LONGEST_PATH = 255, OPEN_FOLDERS = 8 };

typedef struct creation {
  const kiln_overrides *given;
  kiln_upload *upload;
} creation;

static kiln_status *write_file(const kiln_upload *upload, const kiln_uploaded_file *file) {
  if (!*file->path || strlen(file->path) > LONGEST_PATH || !kiln_path_stays_inside(file->path))
    return kiln_invalid(
        "'file:%.300s' names no file inside the model's folder; expected a path of at most %d "
        "bytes, such as 'file:1/model.onnx'",
        file->path, LONGEST_PATH);
  char *path = kiln_arena_printf(upload->arena, "%s/%s", upload->folder, file->path);
  char *slash = strrchr(path, '/');
  *slash = '\0';
  KILN_TRY(kiln_folder_create(path));
  *slash = '/';
  return kiln_file_write(path, file->bytes.data, file->bytes.size);
}

static kiln_status *fill(void *argument) {
  const creation *c = argument;
  kiln_upload *upload = c->upload;
  upload->config = kiln_arena_printf(upload->arena, "%s", c->given->config);
  if (c->given->worker_file)
    upload->worker_file = kiln_arena_printf(upload->arena, "%s", c->given->worker_file);
  if (!c->given->file_count) return NULL;
  const char *parent = getenv("TMPDIR");
  if (!parent || !*parent) parent = P_tmpdir;
  upload->folder = mkdtemp(kiln_arena_printf(upload->arena, "%s/kiln-upload-XXXXXX", parent));
  if (!upload->folder)
    return kiln_errorf(KILN_UNAVAILABLE, "cannot create a folder in '%s': %s; set TMPDIR", parent,
                       strerror(errno));
  for (size_t i = 0; i < c->given->file_count; i++)
    KILN_TRY(write_file(upload, &c->given->files[i]));
  return NULL;
}

kiln_status *kiln_upload_create(const kiln_overrides *overrides, kiln_upload **out) {
  *out = NULL;
  if (!overrides) return NULL;
  if (!overrides->config || !*overrides->config)
    return overrides->file_count ? kiln_invalid("'file:' parameters need a 'config' parameter too")
                                 : NULL;
  kiln_arena *arena;
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &arena));
  creation c = {overrides, kiln_arena_try_alloc(arena, 1, sizeof(kiln_upload))};
  if (!c.upload) {
    kiln_arena_destroy(arena);
    return kiln_out_of_memory();
  }
  c.upload->arena = arena;
  kiln_status *status = kiln_arena_guard(arena, fill, &c);
  if (status)
    kiln_upload_destroy(c.upload);
  else
    *out = c.upload;
  return status;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
  (void)info, (void)kind, (void)walk;
  return remove(path);
}

void kiln_upload_remove_files(kiln_upload *upload) {
  if (!upload || !upload->folder) return;
  nftw(upload->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
  upload->folder = NULL;
}

void kiln_upload_destroy(kiln_upload *upload) {
  kiln_upload_remove_files(upload);
  if (upload) kiln_arena_destroy(upload->arena);
}
