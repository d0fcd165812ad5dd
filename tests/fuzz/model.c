/* A libFuzzer target that loads a model in any format, and runs it on small inputs.
 *
 * An input is one file, or a bundle of several, each after a line that has MARK and its name. If
 * the bundle starts with ZIP_HEADER its files go into an archive, so that mutations need not keep
 * the checksums right; otherwise they go into a folder, and the first is the model. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

#include "base/file.h"
#include "base/type.h"
#include "fuzz/mutate.h"

static const char MARK[] = "\n--kiln-file ", ZIP_HEADER[] = "--kiln-zip";

enum { MOST_FILES = 64, LONGEST_NAME = 200, MOST_RUN_BYTES = 1 << 24, RUN_NS = 50 * 1000 * 1000 };

typedef struct part {
  char name[LONGEST_NAME + 1];
  const char *data;
  size_t bytes;
} part;

static kiln_context *context;
static char folder[] = "/dev/shm/kiln-fuzz-XXXXXX";

/* The system's allocator maps large blocks itself, where the sanitizer would not check them. */
static void *allocate(void *user, size_t bytes, size_t alignment) {
  (void)user;
  void *memory;
  return posix_memalign(&memory, KILN_MAX(alignment, sizeof memory), bytes) ? NULL : memory;
}

static void release(void *user, void *memory, size_t bytes) {
  (void)user, (void)bytes;
  free(memory);
}

static bool succeeded(kiln_status *status) {
  if (kiln_status_code(status) == KILN_INTERNAL) {
    fprintf(stderr, "%s\n", kiln_status_message(status));
    abort();
  }
  const bool ok = !status;
  kiln_status_free(status);
  return ok;
}

/* ---- Running ---- */

static bool make_input(const kiln_tensor_info *info, kiln_tensor *out) {
  *out = (kiln_tensor){info->name, info->type, info->rank < 0 ? 2 : info->rank};
  for (int axis = 0; axis < out->rank; axis++)
    out->shape[axis] = info->rank < 0 || info->shape[axis] < 0 ? 3 : info->shape[axis];
  if (!succeeded(kiln_tensor_bytes(out->type, out->shape, out->rank, &out->bytes)) ||
      out->bytes > MOST_RUN_BYTES / 64)
    return false;
  out->data = malloc(KILN_MAX(out->bytes, 1));
  for (size_t i = 0; out->data && i < out->bytes / kiln_type_size(out->type); i++) {
    if (out->type == KILN_STRING)
      ((kiln_string *)out->data)[i] = (kiln_string){"1 a,b", i % 6};
    else
      kiln_store_integer(out->type, out->data, i, (int64_t)(i % 2));
  }
  return out->data;
}

static void run_signature(kiln_model *model, const kiln_signature *signature) {
  kiln_tensor *inputs = calloc(signature->input_count + 1, sizeof *inputs);
  size_t count = 0;
  while (inputs && count < signature->input_count &&
         make_input(&signature->inputs[count], &inputs[count]))
    count++;
  const kiln_request request = {sizeof request, signature->name, inputs, count,
                                .timeout_ns = RUN_NS};
  kiln_run *run;
  if (succeeded(kiln_model_run(model, &request, &run))) kiln_run_release(run);
  while (count) free(inputs[--count].data);
  free(inputs);
}

/* Without a path, the model is in memory. */
static void try_model(const char *path, const void *data, size_t bytes) {
  const kiln_model_options options = {sizeof options, .max_run_bytes = MOST_RUN_BYTES};
  kiln_model *model;
  if (!succeeded(path ? kiln_model_load(context, path, &options, &model)
                      : kiln_model_load_memory(context, data, bytes, &options, &model)))
    return;
  const kiln_signature *signature;
  for (size_t i = 0; (signature = kiln_model_signature(model, i)); i++)
    run_signature(model, signature);
  kiln_model_release(model);
}

/* ---- Bundles ---- */

static size_t split_bundle(const char *next, const char *end, part *parts) {
  size_t count = 0;
  next = memmem(next, (size_t)(end - next), MARK, strlen(MARK));
  while (next && count < MOST_FILES) {
    const char *name = next + strlen(MARK), *data = memchr(name, '\n', (size_t)(end - name));
    if (!data) break;
    data++;
    next = memmem(data, (size_t)(end - data), MARK, strlen(MARK));
    parts[count] = (part){.data = data, .bytes = (size_t)((next ? next : end) - data)};
    memcpy(parts[count++].name, name, KILN_MIN((size_t)(data - 1 - name), LONGEST_NAME));
  }
  return count;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *where) {
  (void)info, (void)kind;
  return where->level ? remove(path) : 0;
}

static void try_folder(const part *parts, size_t count) {
  char path[sizeof folder + 1 + LONGEST_NAME];
  for (size_t i = count; i-- > 0;) {
    const char *slash = strrchr(parts[i].name, '/');
    const bool inside = !strstr(parts[i].name, "..");
    snprintf(path, sizeof path, "%s/%.*s", folder, slash ? (int)(slash - parts[i].name) : 0,
             parts[i].name);
    if (inside) kiln_status_free(kiln_folder_create(path));
    snprintf(path, sizeof path, "%s/%s", folder, inside ? parts[i].name : "file");
    kiln_status_free(kiln_file_write(path, parts[i].data, parts[i].bytes));
    if (i == 0) try_model(path, NULL, 0);
  }
  nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void try_archive(const part *parts, size_t count) {
  char path[sizeof folder + sizeof "/model.zip"];
  snprintf(path, sizeof path, "%s/model.zip", folder);
  zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
  if (!archive) abort();
  for (size_t i = 0; i < count; i++) {
    zip_source_t *source = zip_source_buffer(archive, parts[i].data, parts[i].bytes, 0);
    const zip_int64_t index = zip_file_add(archive, parts[i].name, source, 0);
    if (index < 0)
      zip_source_free(source);
    else
      zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive)) zip_discard(archive);
  try_model(path, NULL, 0);
  remove(path);
}

/* ---- libFuzzer's entry points ---- */

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed);

static void remove_folder(void) { remove(folder); }

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  (void)argc, (void)argv;
  const kiln_context_options options = {sizeof options, .threads = 1, .weight_cache = "off",
                                        .allocator = {allocate, release}};
  if (!mkdtemp(folder) || !succeeded(kiln_context_create(&options, &context))) abort();
  return atexit(remove_folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  static part parts[MOST_FILES];
  const char *text = (const char *)data;
  const size_t count = split_bundle(text, text + bytes, parts);
  if (!count)
    try_model(NULL, data, bytes);
  else if (bytes >= strlen(ZIP_HEADER) && !memcmp(text, ZIP_HEADER, strlen(ZIP_HEADER)))
    try_archive(parts, count);
  else
    try_folder(parts, count);
  return 0;
}

/* Most mutations keep to one file of a bundle, and to the structure of a protobuf message. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed) {
  static part parts[MOST_FILES];
  if (seed % 4 == 0 || bytes >= room) return LLVMFuzzerMutate(data, bytes, room);
  const char *text = (const char *)data;
  const size_t count = split_bundle(text, text + bytes, parts);
  if (!count) return fuzz_mutate_message(data, bytes, room, seed);
  const char *somewhere = text + seed / 4 % bytes;
  const part *file = parts;
  while (file + 1 < parts + count && file->data + file->bytes <= somewhere) file++;
  const size_t before = (size_t)(file->data - text), after = bytes - before - file->bytes;
  memmove(data + room - after, data + bytes - after, after);
  const size_t size = fuzz_mutate_message(data + before, file->bytes, room - before - after, seed);
  memmove(data + before + size, data + room - after, after);
  return before + size + after;
}
