/* The only file that refers to the importers, so that the engine also links without them. */
#include <string.h>

#include "base/file.h"
#include "base/float_mode.h"
#include "runtime/importer.h"
#include "runtime/model.h"

static kiln_status *refuse_format(const kiln_source *source) {
  static const char lfs[] = "version https://git-lfs";
  if (source->bytes >= strlen(lfs) && memcmp(source->data, lfs, strlen(lfs)) == 0)
    return kiln_invalid("it is a Git LFS pointer, not the model: run `git lfs pull`");
  kiln_text formats = {0};
  for (const kiln_importer *const *importer = kiln_importers; *importer; importer++)
    kiln_text_printf(&formats, "%s%s", formats.size ? ", " : "", (*importer)->format);
  kiln_status *status = kiln_invalid("%s: expected a model in one of these formats: %s",
                                     source->bytes ? "the format is not recognised" : "it is empty",
                                     kiln_text_string(&formats));
  kiln_text_free(&formats);
  return status;
}

typedef struct reading {
  const kiln_importer *importer;
  const kiln_source *source;
  const char *format;
  kiln_graph *graph;
} reading;

static kiln_status *run_importer(void *argument) {
  const reading *r = argument;
  return r->importer->import(r->source, r->graph);
}

static kiln_status *read_graph(const kiln_context *context, reading *r) {
  const kiln_importer *const *importer = kiln_importers;
  while (*importer && !(r->source->bytes && (*importer)->recognises(r->source))) importer++;
  if (!*importer) return refuse_format(r->source);
  r->importer = *importer;
  r->format = r->importer->format;
  KILN_TRY(kiln_graph_create(&context->allocator, &r->graph));
  return kiln_arena_guard(r->graph->arena, run_importer, r);
}

/* Releases the source's buffer before the passes, so that it goes with its last constant. */
static kiln_status *load(kiln_context *context, const kiln_source *source, kiln_model **out) {
  const kiln_float_mode host_mode = kiln_float_mode_swap(KILN_FLOAT_IEEE);
  reading r = {.source = source};
  kiln_status *status = read_graph(context, &r);
  kiln_buffer_release(source->buffer);
  if (status)
    kiln_graph_destroy(r.graph);
  else
    status =
        kiln_model_from_graph(context, r.graph, r.format, KILN_RUN_PASSES, source->options, out);
  kiln_float_mode_swap(host_mode);
  return status;
}

kiln_status *kiln_model_load(kiln_context *context, const char *path,
                             const kiln_model_options *options, kiln_model **out) {
  *out = NULL;
  kiln_model_options checked;
  KILN_TRY(kiln_model_options_read(context, options, &checked));
  if (!path) return kiln_invalid("the model's path is NULL");
  kiln_buffer *file;
  KILN_TRY(kiln_file_read(&context->allocator, path, 0, KILN_TO_END, &file));
  const kiln_source source = {path, kiln_buffer_data(file), kiln_buffer_size(file), file, &checked};
  KILN_TRY_IN(load(context, &source, out), "cannot load '%s'", path);
  return NULL;
}

kiln_status *kiln_model_load_memory(kiln_context *context, const void *data, size_t bytes,
                                    const kiln_model_options *options, kiln_model **out) {
  *out = NULL;
  kiln_model_options checked;
  KILN_TRY(kiln_model_options_read(context, options, &checked));
  const kiln_source source = {.data = data, .bytes = data ? bytes : 0, .options = &checked};
  KILN_TRY_IN(load(context, &source, out), "cannot load the model");
  return NULL;
}
