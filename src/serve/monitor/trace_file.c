#include "serve/monitor/trace_file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "formats/json.h"

enum { LONGEST_ID = 1024 };

static void write_timestamp(kiln_json_writer *json, const char *name, uint64_t ns) {
  kiln_json_begin_object(json, NULL);
  kiln_json_string(json, "name", name);
  kiln_json_uint(json, "ns", ns);
  kiln_json_end_object(json);
}

/* Two elements of the array, which readers join by their id. */
static void write_trace(kiln_json_writer *json, uint64_t id, const kiln_trace *trace) {
  kiln_json_begin_object(json, NULL);
  kiln_json_uint(json, "id", id);
  kiln_json_string(json, "model_name", trace->model);
  kiln_json_int(json, "model_version", trace->version);
  if (trace->request_id.size)
    kiln_json_bytes(
        json, "request_id",
        (kiln_string){trace->request_id.data, KILN_MIN(trace->request_id.size, LONGEST_ID)});
  kiln_json_end_object(json);

  const kiln_timestamps t = kiln_timestamps_complete(trace->times);
  kiln_json_begin_object(json, NULL);
  kiln_json_uint(json, "id", id);
  kiln_json_begin_array(json, "timestamps");
  write_timestamp(json, "REQUEST_START", t.received);
  write_timestamp(json, "QUEUE_START", t.queued);
  if (trace->times->compute_start) {
    write_timestamp(json, "COMPUTE_START", t.compute_start);
    write_timestamp(json, "COMPUTE_INPUT_END", t.input_end);
    write_timestamp(json, "COMPUTE_OUTPUT_START", t.output_start);
    write_timestamp(json, "COMPUTE_END", t.compute_end);
  }
  write_timestamp(json, "REQUEST_END", t.done);
  kiln_json_end_array(json);
  kiln_json_end_object(json);
}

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

/* Leaves the stream before its closing bracket, which the next trace overwrites. */
static bool append(kiln_trace_file *file, FILE *stream, bool is_first, const kiln_trace *trace) {
  static const char end[] = "\n]\n";
  kiln_text text = {0};
  kiln_text_puts(&text, is_first ? "[\n" : ",\n");
  write_trace(&(kiln_json_writer){&text}, ++file->traces, trace);
  kiln_text_puts(&text, end);
  file->bytes += text.size;
  const bool written = !text.failed && fwrite(text.data, text.size, 1, stream) && !fflush(stream) &&
                       !fseek(stream, 1 - (long)sizeof end, SEEK_CUR);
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
