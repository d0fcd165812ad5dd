#include "cache/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc64.h>
#include <linux/mman.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cache/folder.h"

/* Smaller blobs lie together at the front. Biases stay in use once the weights beside them are
 * packed, and would each keep a huge page of those in memory. */
enum { LARGE_BLOB = 64 * 1024, LARGEST_PIECE = 8 * KILN_HUGE_PAGE };

typedef struct kiln_archive_record {
  kiln_digest label;
  uint64_t offset, bytes, checksum;
} record;

typedef struct trailer {
  uint64_t count, checksum;
} trailer;

static uint64_t checksum(uint64_t so_far, const void *data, size_t bytes) {
  return crc64_ecma_refl(so_far, data, bytes);
}

/* It takes in the name, so that no file can pass for another. */
static uint64_t index_checksum(const char *name, const record *records, size_t count) {
  return checksum(checksum(0, name, strlen(name)), records, count * sizeof *records);
}

/* ---- Reading ---- */

static bool read_index(kiln_archive *archive, const char *name) {
  const trailer *end = (const trailer *)(archive->data + archive->bytes) - 1;
  if (end->count > (archive->bytes - sizeof *end) / sizeof(record)) return false;
  archive->records = (const record *)end - end->count;
  archive->count = end->count;
  archive->checksum = end->checksum;
  return end->checksum == index_checksum(name, archive->records, archive->count);
}

static kiln_archive *map_file(int file, const char *name) {
  struct stat info;
  if (fstat(file, &info) != 0) return NULL;
  const size_t bytes = (size_t)info.st_size;
  if (bytes < sizeof(trailer) || bytes % sizeof(uint64_t)) return NULL;
  void *data = mmap(NULL, bytes, PROT_READ, MAP_SHARED, file, 0);
  if (data == MAP_FAILED) return NULL;
  if (bytes >= KILN_HUGE_PAGE) madvise(data, bytes, MADV_HUGEPAGE);
  kiln_archive *archive = malloc(sizeof *archive);
  if (archive) *archive = (kiln_archive){1, data, bytes};
  if (archive && read_index(archive, name)) return archive;
  free(archive);
  munmap(data, bytes);
  return NULL;
}

kiln_archive *kiln_archive_open(int folder, const char *name) {
  const int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return NULL;
  kiln_archive *archive = map_file(file, name);
  if (archive) futimens(file, NULL);
  close(file);
  return archive;
}

kiln_archive *kiln_archive_retain(kiln_archive *archive) {
  atomic_fetch_add_explicit(&archive->references, 1, memory_order_relaxed);
  return archive;
}

void kiln_archive_release(kiln_archive *archive) {
  if (!archive || atomic_fetch_sub_explicit(&archive->references, 1, memory_order_acq_rel) != 1)
    return;
  munmap((void *)archive->data, archive->bytes);
  free(archive);
}

kiln_blob kiln_archive_blob(const kiln_archive *archive, size_t index) {
  const record *r = &archive->records[index];
  return (kiln_blob){archive->data + r->offset, r->bytes, r->label};
}

static int advise(const kiln_archive *archive, const void *data, size_t bytes, int advice) {
  const size_t offset = (size_t)((const char *)data - archive->data);
  const size_t begin = offset - offset % KILN_HUGE_PAGE;
  const size_t end = KILN_MIN(kiln_round_up(offset + bytes, KILN_HUGE_PAGE), archive->bytes);
  return madvise((char *)archive->data + begin, end - begin, advice);
}

bool kiln_archive_is_intact(const kiln_archive *archive, size_t index) {
  const kiln_blob blob = kiln_archive_blob(archive, index);
  /* Where the disk cannot be read, this gives an error and the checksum would give a signal. */
  if (blob.bytes >= LARGE_BLOB && advise(archive, blob.data, blob.bytes, MADV_POPULATE_READ) &&
      errno != EINVAL)
    return false;
  return checksum(0, blob.data, blob.bytes) == archive->records[index].checksum;
}

void kiln_archive_set_aside(const kiln_archive *archive, const void *data, size_t bytes) {
  if (bytes >= LARGE_BLOB) advise(archive, data, bytes, MADV_DONTNEED);
}

void kiln_archive_copy(const kiln_archive *archive, void *to, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes; done += LARGEST_PIECE) {
    const size_t size = KILN_MIN(bytes - done, LARGEST_PIECE);
    memcpy((char *)to + done, (const char *)data + done, size);
    kiln_archive_set_aside(archive, (const char *)data + done, size);
  }
}

bool kiln_archive_use_huge_pages(const kiln_archive *archive, const void *data, size_t bytes) {
  advise(archive, data, bytes, MADV_POPULATE_READ);
  const bool are_huge = advise(archive, data, bytes, MADV_COLLAPSE) == 0;
  kiln_archive_set_aside(archive, data, bytes);
  return are_huge;
}

/* ---- Writing ---- */

/* The kernel keeps a file on huge pages if it is written a whole one at a time. */
typedef struct stream {
  int file;
  char *page;
  size_t page_bytes, position;
  bool failed;
} stream;

static void flush(stream *s, size_t bytes) {
  for (size_t done = 0; done < bytes && !s->failed;) {
    const ssize_t written = write(s->file, s->page + done, bytes - done);
    s->failed = written <= 0;
    done += (size_t)written;
  }
}

/* Returns the checksum. */
static uint64_t put(stream *s, const void *data, size_t bytes) {
  uint64_t sum = 0;
  for (size_t done = 0; done < bytes && !s->failed;) {
    const size_t used = s->position % s->page_bytes;
    const size_t size = KILN_MIN(bytes - done, s->page_bytes - used);
    sum = checksum(sum, memcpy(s->page + used, (const char *)data + done, size), size);
    done += size;
    s->position += size;
    if (used + size == s->page_bytes) flush(s, s->page_bytes);
  }
  return sum;
}

static void put_all(stream *s, const char *name, const kiln_blob *blobs, size_t count,
                    record *records) {
  static const char padding[KILN_CACHE_LINE];
  for (int large = 0; large < 2; large++) {
    for (size_t i = 0; i < count; i++) {
      if ((blobs[i].bytes >= LARGE_BLOB) != large) continue;
      records[i] = (record){blobs[i].label, s->position, blobs[i].bytes};
      records[i].checksum = put(s, blobs[i].data, blobs[i].bytes);
      put(s, padding, KILN_CACHE_LINE - s->position % KILN_CACHE_LINE);
    }
  }
  put(s, records, count * sizeof *records);
  put(s, &(trailer){count, index_checksum(name, records, count)}, sizeof(trailer));
  flush(s, s->position % s->page_bytes);
}

static kiln_status *write_in(const kiln_context *context, int folder, const char *name,
                             const kiln_blob *blobs, size_t count, int *file) {
  size_t bytes = count * sizeof(record) + sizeof(trailer);
  for (size_t i = 0; i < count; i++) bytes += kiln_round_up(blobs[i].bytes + 1, KILN_CACHE_LINE);
  KILN_TRY(kiln_cache_file_create(context, folder, name, bytes, file));
  const size_t page_bytes = KILN_MIN(bytes, KILN_HUGE_PAGE);
  kiln_buffer *room;
  KILN_TRY(kiln_buffer_create(&context->allocator, page_bytes + count * sizeof(record), &room));
  stream s = {*file, kiln_buffer_data(room), page_bytes};
  put_all(&s, name, blobs, count, (record *)(s.page + page_bytes));
  kiln_status *status = s.failed ? kiln_os_error("write in", context->weight_cache)
                                 : kiln_cache_file_publish(folder, *file, name);
  kiln_buffer_release(room);
  return status;
}

kiln_status *kiln_archive_write(const kiln_context *context, const char *name,
                                const kiln_blob *blobs, size_t count, kiln_archive **out) {
  int folder, file = -1;
  KILN_TRY(kiln_cache_folder_open(context, true, &folder));
  kiln_status *status = write_in(context, folder, name, blobs, count, &file);
  if (!status && out && !(*out = map_file(file, name))) status = kiln_os_error("map", name);
  if (file >= 0) close(file);
  close(folder);
  return status;
}

/* ---- Memos ---- */

bool kiln_memo_read(int folder, const char *name, kiln_text *out) {
  kiln_archive *archive = kiln_archive_open(folder, name);
  const bool found = archive && archive->count == 1 && kiln_archive_is_intact(archive, 0);
  if (found) kiln_text_append(out, archive->data, archive->records[0].bytes);
  kiln_archive_release(archive);
  return found && !out->failed;
}

void kiln_memo_write(const kiln_context *context, const char *name, const void *data,
                     size_t bytes) {
  kiln_status_free(kiln_archive_write(context, name, &(kiln_blob){data, bytes}, 1, NULL));
}
