#include "tools/timeline.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "formats/plain_text.h"
#include "formats/trace_events.h"

enum { RUNS = 5 };

typedef struct traced {
  kiln_run *run;
  uint64_t start_ns, duration_ns;
} traced;

static int quickest_first(const void *a, const void *b) {
  const traced *left = a, *right = b;
  return (left->duration_ns > right->duration_ns) - (left->duration_ns < right->duration_ns);
}

kiln_status *kiln_timeline_save(const kiln_trial *trial, const char *path) {
  kiln_request request = kiln_trial_request(trial);
  request.trace = true;
  traced runs[RUNS];
  for (traced *each = runs; each < runs + RUNS; each++) {
    each->start_ns = kiln_now_ns();
    KILN_TRY(kiln_trial_run(trial, &request, &each->run));
    each->duration_ns = kiln_now_ns() - each->start_ns;
  }
  qsort(runs, RUNS, sizeof *runs, quickest_first);
  const traced median = runs[RUNS / 2];
  if (kiln_run_slice(median.run, KILN_MAX_SLICES - 1))
    kiln_log(&kiln_stderr_log, KILN_LOG_WARNING, "the trace has only the run's first %d slices",
             KILN_MAX_SLICES);

  kiln_json_writer json = {kiln_arena_text(trial->arena)};
  kiln_text_puts(json.text, KILN_EVENTS_HEAD);
  kiln_events_process(&json);
  kiln_events_begin(&json, 1, "run", median.start_ns);
  kiln_trial_write_json(trial, &json);
  kiln_events_close(&json);
  kiln_events_end(&json, 1, "run", median.start_ns + median.duration_ns);
  kiln_events_slices(&json, median.run, trial->path);
  kiln_text_puts(json.text, KILN_EVENTS_TAIL);
  if (json.text->failed) return kiln_out_of_memory();
  return kiln_file_write(path, json.text->data, json.text->size);
}
