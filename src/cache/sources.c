#include "cache/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cache/archive.h"
#include "cache/folder.h"

enum {
  REMEMBERED_BYTES = 16 << 20, /* smaller files are quick to read */
  /* Writes need not change a file's times again until its pages have been flushed. */
  SETTLING_SECONDS = 60,
};

static bool recall(int folder, const char *name, void *out, size_t bytes) {
  kiln_text memo = {0};
  const bool found = folder >= 0 && kiln_memo_read(folder, name, &memo) && memo.size == bytes;
  if (found) memcpy(out, memo.data, bytes);
  kiln_text_free(&memo);
  return found;
}

/* One for the process, so that the models which a new server loads at once agree. 0 on failure. */
static uint64_t new_seed(void) {
  static _Atomic uint64_t chosen;
  uint64_t drawn;
  if (getentropy(&drawn, sizeof drawn) == 0)
    atomic_compare_exchange_strong(&chosen, &(uint64_t){0}, drawn);
  return chosen;
}

kiln_hasher kiln_hasher_open(const kiln_context *context) {
  kiln_hasher hasher = {context};
  kiln_status_free(kiln_cache_folder_open(context, false, &hasher.folder));
  hasher.is_new = !recall(hasher.folder, "seed", &hasher.seed, sizeof hasher.seed);
  hasher.failed = hasher.is_new && !(hasher.seed = new_seed());
  return hasher;
}

void kiln_hasher_close(const kiln_hasher *hasher) {
  if (hasher->folder >= 0) close(hasher->folder);
}

kiln_status *kiln_hasher_persist(kiln_hasher *hasher) {
  if (!hasher->is_new) return NULL;
  const kiln_blob seed = {&hasher->seed, sizeof hasher->seed};
  KILN_TRY(kiln_archive_write(hasher->context, "seed", &seed, 1, NULL));
  hasher->is_new = false;
  kiln_hasher_close(hasher);
  return kiln_cache_folder_open(hasher->context, false, &hasher->folder);
}

/* No program can set the time of the last change. */
static kiln_digest stamp_of(const kiln_hasher *hasher, const struct stat *info) {
  const int64_t fields[] = {(int64_t)info->st_dev, (int64_t)info->st_ino, info->st_size,
                            info->st_mtim.tv_sec,  info->st_mtim.tv_nsec, info->st_ctim.tv_sec,
                            info->st_ctim.tv_nsec};
  return kiln_digest_of(hasher->seed, fields, sizeof fields);
}

/* Images with reproducible builds give all their files one time, in whole seconds. */
static bool can_be_stamped(const struct stat *info) {
  return info->st_size >= REMEMBERED_BYTES && info->st_ctim.tv_nsec &&
         info->st_ctim.tv_sec < time(NULL) - SETTLING_SECONDS;
}

static bool digest_open_file(kiln_hasher *hasher, int file, kiln_digest *out) {
  struct stat info;
  if (fstat(file, &info) != 0 || !S_ISREG(info.st_mode)) return false;
  hasher->bytes += (size_t)info.st_size;
  if (hasher->bytes > hasher->context->weight_cache_bytes) return false;
  if (!can_be_stamped(&info)) return kiln_digest_file(hasher->seed, file, out);
  /* Without a folder to write to, there is no point in reading the file. */
  kiln_status *status = kiln_hasher_persist(hasher);
  kiln_status_free(status);
  if (status) return false;
  const kiln_label name = kiln_digest_name(stamp_of(hasher, &info), ".digest");
  if (recall(hasher->folder, name.text, out, sizeof *out)) return true;
  if (!kiln_digest_file(hasher->seed, file, out)) return false;
  kiln_memo_write(hasher->context, name.text, out, sizeof *out);
  return true;
}

kiln_digest kiln_hasher_file(kiln_hasher *hasher, const char *path) {
  kiln_digest digest = {0};
  if (hasher->failed) return digest;
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  hasher->failed = file < 0 ? errno != ENOENT : !digest_open_file(hasher, file, &digest);
  if (file >= 0) close(file);
  return digest;
}
