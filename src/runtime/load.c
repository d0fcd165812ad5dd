/* The only file that refers to the importers, so that the engine also links without them. */
#include <string.h>

#include "base/file.h"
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

typedef struct import {
  const kiln_importer *importer;
  const kiln_source *source;
  kiln_graph *graph;
} import;

static kiln_status *run_importer(void *argument) {
  const import *i = argument;
  return i->importer->import(i->source, i->graph);
}

static kiln_status *read_graph(const kiln_context *context, import *i) {
  const kiln_importer *const *importer = kiln_importers;
  while (*importer && !(i->source->bytes && (*importer)->recognises(i->source))) importer++;
  i->importer = *importer;
  if (!i->importer) return refuse_format(i->source);
  KILN_TRY(kiln_graph_create(&context->allocator, &i->graph));
  return kiln_arena_guard(i->graph->arena, run_importer, i);
}

/* Releases the source's buffer before the passes, so that it goes with its last constant. */
static kiln_status *load(kiln_context *context, const kiln_source *source,
                         const kiln_model_options *options, kiln_model **out) {
import i = {.source = source };
  kiln_status *status = read_graph(context, &i);
  kiln_buffer_release(source->buffer);
  if (status) {
    kiln_graph_destroy(i.graph);
    return status;
  }
  return kiln_model_from_graph(context, i.graph, i.importer->format, KILN_RUN_PASSES, options, out);
}

kiln_status *kiln_model_load(kiln_context *context, const char *path,
                             const kiln_model_options *options, kiln_model **out) {
  *out = NULL;
  kiln_model_options checked;
  KILN_TRY(kiln_model_options_read(context, options, &checked));
  if (!path) return kiln_invalid("the model's path is NULL");
  kiln_buffer *file;
  KILN_TRY(kiln_file_read(&context->allocator, path, 0, KILN_TO_END, &file));
  const kiln_source source = {path, kiln_buffer_data(file), kiln_buffer_size(file), file};
  KILN_TRY_IN(load(context, &source, options, out), "cannot load '%s'", path);
  return NULL;
}

kiln_status *kiln_model_load_memory(kiln_context *context, const void *data, size_t bytes,
                                    const kiln_model_options *options, kiln_model **out) {
  *out = NULL;
  kiln_model_options checked;
  KILN_TRY(kiln_model_options_read(context, options, &checked));
  const kiln_source source = {.data = data, .bytes = data ? bytes : 0};
  KILN_TRY_IN(load(context, &source, options, out), "cannot load the model");
  return NULL;
}
