#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static kiln_code code_of(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      return KILN_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
      return KILN_PERMISSION_DENIED;
    case ENOMEM:
    case ENOSPC:
    case EDQUOT:
    case EMFILE:
    case ENFILE:
      return KILN_RESOURCE_EXHAUSTED;
    default:
      return KILN_FAILED_PRECONDITION;
  }
}

kiln_status *kiln_os_error(const char *action, const char *path) {
  const int error = errno;
  char reason[128];
  return kiln_errorf(code_of(error), "cannot %s '%s': %s", action, path,
                     strerror_r(error, reason, sizeof reason));
}

kiln_file_kind kiln_file_kind_of(const char *path) {
  struct stat info;
  if (stat(path, &info) != 0) return KILN_FILE_MISSING;
  if (S_ISREG(info.st_mode)) return KILN_FILE_REGULAR;
  return S_ISDIR(info.st_mode) ? KILN_FILE_FOLDER : KILN_FILE_OTHER;
}

static kiln_status *read_range(const kiln_allocator *allocator, int file, const char *path,
                               uint64_t offset, size_t bytes, kiln_buffer **out) {
  struct stat info;
  if (fstat(file, &info) != 0) return kiln_os_error("read", path);
  if (!S_ISREG(info.st_mode))
    return kiln_invalid("cannot read '%s': it is %s", path,
                        S_ISDIR(info.st_mode) ? "a folder, not a file" : "not a regular file");
  const uint64_t size = (uint64_t)info.st_size;
  if (bytes == KILN_TO_END) bytes = offset < size ? size - offset : 0;
  if (offset > size || bytes > size - offset)
    return kiln_invalid("cannot read %zu bytes at offset %" PRIu64 " of '%s': it has only %" PRIu64,
                        bytes, offset, path, size);
  KILN_TRY_IN(kiln_buffer_create(allocator, bytes, out), "cannot read '%s'", path);
  char *data = kiln_buffer_data(*out);
  for (size_t done = 0; done < bytes;) {
    const ssize_t got = pread(file, data + done, bytes - done, (off_t)(offset + done));
    if (got == 0)
      return kiln_errorf(KILN_UNAVAILABLE, "cannot read '%s': it shrank meanwhile", path);
    if (got < 0 && errno != EINTR) return kiln_os_error("read", path);
    if (got > 0) done += (size_t)got;
  }
  return NULL;
}

kiln_status *kiln_file_read(const kiln_allocator *allocator, const char *path, uint64_t offset,
                            size_t bytes, kiln_buffer **out) {
  *out = NULL;
  /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return kiln_os_error("open", path);
  kiln_status *status = read_range(allocator, file, path, offset, bytes, out);
  close(file);
  if (status) {
    kiln_buffer_release(*out);
    *out = NULL;
  }
  return status;
}

kiln_status *kiln_file_write(const char *path, const void *data, size_t bytes) {
  FILE *file = fopen(path, "wbe");
  if (!file) return kiln_os_error("write", path);
  kiln_status *status = NULL;
  if (bytes && fwrite(data, 1, bytes, file) != bytes) status = kiln_os_error("write", path);
  if (fclose(file) != 0 && !status) status = kiln_os_error("write", path);
  return status;
}

static kiln_status *create_folders(const char *path, mode_t mode) {
  char prefix[PATH_MAX];
  const size_t length = strlen(path);
  if (length == 0 || length >= sizeof prefix)
    return kiln_invalid("a folder's path must have 1 to %d bytes, not %zu", PATH_MAX - 1, length);
  for (size_t end = 1; end <= length; end++) {
    if (end < length && path[end] != '/') continue;
    memcpy(prefix, path, end);
    prefix[end] = '\0';
    if (mkdir(prefix, mode) == 0) continue;
    const int error = errno;
    if (kiln_file_kind_of(prefix) == KILN_FILE_FOLDER) continue;
    errno = error;
    return kiln_os_error("create the folder", prefix);
  }
  return NULL;
}

kiln_status *kiln_folder_create(const char *path) { return create_folders(path, 0777); }

kiln_status *kiln_folder_create_private(const char *path) { return create_folders(path, 0700); }

typedef struct listing {
  kiln_arena *arena;
  struct dirent **entries;
  size_t count;
  char **names;
} listing;

static kiln_status *copy_names(void *argument) {
  listing *list = argument;
  list->names = KILN_NEW(list->arena, char *, list->count);
  for (size_t i = 0; i < list->count; i++)
    list->names[i] = kiln_arena_printf(list->arena, "%s", list->entries[i]->d_name);
  return NULL;
}

static int is_listed(const struct dirent *entry) {
  return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b) {
  return strcmp((*a)->d_name, (*b)->d_name);
}

/* Not opendir: ThreadSanitizer sees its descriptor close but not open, and then reports a race with
 * the socket that last had that number. */
kiln_status *kiln_folder_list(kiln_arena *arena, const char *path, char ***names, size_t *count) {
  *names = NULL;
  *count = 0;
  listing list = {arena};
  const int found = scandir(path, &list.entries, is_listed, compare_names);
  if (found < 0) return kiln_os_error("list", path);
  list.count = (size_t)found;
  kiln_status *status = kiln_arena_guard(arena, copy_names, &list);
  for (int i = 0; i < found; i++) free(list.entries[i]);
  free(list.entries);
  KILN_TRY(status);
  *names = list.names;
  *count = list.count;
  return NULL;
}
