#include "cache/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"

kiln_status *kiln_cache_folder_open(const kiln_context *context, bool create, int *folder) {
  const char *path = context->weight_cache;
  *folder = -1;
  if (create) KILN_TRY(kiln_folder_create_private(path));
  const int opened = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (opened < 0) return kiln_os_error("open", path);
  struct stat info;
  if (fstat(opened, &info) == 0 && info.st_uid == geteuid() && !(info.st_mode & 022)) {
    *folder = opened;
    return NULL;
  }
  close(opened);
  return kiln_errorf(KILN_PERMISSION_DENIED, "other users can write to '%s'", path);
}

/* ---- Making room ---- */

typedef struct occupant {
  const char *name;
  size_t bytes;
  double used;
} occupant;

static int compare_use(const void *a, const void *b) {
  const double x = ((const occupant *)a)->used, y = ((const occupant *)b)->used;
  return (x > y) - (x < y);
}

static bool has_key(const char *name) {
  return strspn(name, "0123456789abcdef") == KILN_KEY_DIGITS;
}

static kiln_status *evict(const kiln_context *context, kiln_arena *arena, int folder,
                          const char *name, size_t bytes) {
  char **names;
  size_t listed, count = 0, others = 0, own = bytes;
  KILN_TRY(kiln_folder_list(arena, context->weight_cache, &names, &listed));
  occupant *files = kiln_arena_try_alloc(arena, listed, sizeof *files);
  if (!files) return kiln_out_of_memory();
  for (size_t i = 0; i < listed; i++) {
    struct stat info;
    if (!strcmp(names[i], name) || fstatat(folder, names[i], &info, AT_SYMLINK_NOFOLLOW)) continue;
    const size_t size = (size_t)info.st_size;
    if (!has_key(names[i]) || !strncmp(names[i], name, KILN_KEY_DIGITS)) {
      own += size;
      continue;
    }
    const double used = (double)info.st_mtim.tv_sec + 1e-9 * (double)info.st_mtim.tv_nsec;
    files[count++] = (occupant){names[i], size, used};
    others += size;
  }
  if (own > context->weight_cache_bytes)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "the model is larger than the limit of %zu bytes",
                       context->weight_cache_bytes);
  qsort(files, count, sizeof *files, compare_use);
  for (size_t i = 0; i < count && others > context->weight_cache_bytes - own; i++) {
    unlinkat(folder, files[i].name, 0);
    others -= files[i].bytes;
  }
  return NULL;
}

/* A cache should not be what fills a disk, and passing the process's limit would end it. */
static kiln_status *check_room(const kiln_context *context, int folder, size_t bytes) {
  struct statvfs disk;
  struct rlimit limit;
  if (fstatvfs(folder, &disk) == 0 && disk.f_bavail * disk.f_frsize / 2 < bytes)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "the disk of '%s' is nearly full",
                       context->weight_cache);
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes)
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "this process may not write so large a file");
  return NULL;
}

kiln_status *kiln_cache_file_create(const kiln_context *context, int folder, const char *name,
                                    size_t bytes, int *file) {
  *file = -1;
  kiln_arena *arena;
  KILN_TRY(kiln_arena_create(&context->allocator, &arena));
  kiln_status *status = evict(context, arena, folder, name, bytes);
  kiln_arena_destroy(arena);
  KILN_TRY(status);
  KILN_TRY(check_room(context, folder, bytes));
  *file = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR);
  if (*file < 0) return kiln_os_error("write in", context->weight_cache);
  fallocate(*file, 0, 0, (off_t)bytes); /* only for speed */
  return NULL;
}

kiln_status *kiln_cache_file_publish(int folder, int file, const char *name) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  unlinkat(folder, name, 0);
  if (linkat(AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW) == 0 || errno == EEXIST) return NULL;
  return kiln_os_error("create", name);
}
