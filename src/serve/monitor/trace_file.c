#include "serve/monitor/trace_file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static FILE *open_numbered(kiln_trace_file *file) {
  kiln_text path = {0};
  kiln_text_printf(&path, "%s.%" PRId64, file->path, file->numbered_files++);
  FILE *stream = path.failed ? NULL : fopen(path.data, "we");
  kiln_text_free(&path);
  file->in_numbered = 0;
  return stream;
}

static void close_stream(FILE **stream) {
  if (*stream) fclose(*stream);
  *stream = NULL;
}

/* Leaves the stream before its tail, which the next trace overwrites. */
static bool append(kiln_trace_file *file, FILE *stream, bool is_first, const kiln_trace *trace) {
  const kiln_trace_form *form = file->form;
  kiln_text text = {0};
  kiln_text_puts(&text, is_first ? form->head : ",\n");
  form->write(&(kiln_json_writer){&text}, ++file->traces, is_first, trace);
  kiln_text_puts(&text, form->tail);
  file->bytes += text.size;
  const bool written = !text.failed && fwrite(text.data, text.size, 1, stream) && !fflush(stream) &&
                       !fseek(stream, -(long)strlen(form->tail), SEEK_CUR);
  kiln_text_free(&text);
  return written;
}

kiln_status *kiln_trace_file_write(kiln_trace_file *file, const kiln_trace *trace,
                                   int64_t per_file) {
  if (per_file && file->in_numbered >= per_file) close_stream(&file->numbered);
  FILE **stream = per_file ? &file->numbered : &file->plain;
  const bool is_first = !*stream;
  if (file->bytes >= KILN_TRACE_MAX_BYTES ||
      (is_first && file->numbered_files == KILN_TRACE_MAX_FILES))
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED,
                       "the traces in '%s' have reached their limit of %d bytes or %d files",
                       file->path, KILN_TRACE_MAX_BYTES, KILN_TRACE_MAX_FILES);
  if (is_first) *stream = per_file ? open_numbered(file) : fopen(file->path, "we");
  if (!*stream || !append(file, *stream, is_first, trace))
    return kiln_errorf(KILN_UNAVAILABLE, "cannot write traces to '%s': %s", file->path,
                       strerror(errno));
  file->in_numbered += per_file != 0;
  return NULL;
}

void kiln_trace_file_close(kiln_trace_file *file) {
  close_stream(&file->plain);
  close_stream(&file->numbered);
}
