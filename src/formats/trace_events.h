/* Chrome's Trace Event Format, which Perfetto reads too. Times are those of kiln_now_ns. Events are
 * written as elements of the array between the head and the tail. Thread-safe. */
#ifndef KILN_FORMATS_TRACE_EVENTS_H
#define KILN_FORMATS_TRACE_EVENTS_H

#include "formats/json.h"

#define KILN_EVENTS_HEAD "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
#define KILN_EVENTS_TAIL "\n]}\n"

/* Names the process, once in each file. */
void kiln_events_process(kiln_json_writer *json);
/* An event for each slice of a traced run, on the track of its thread. */
void kiln_events_slices(kiln_json_writer *json, const kiln_run *run, const char *model);

/* What is under way on no one thread. Those with the same `id` share a track, and must nest. After
 * a beginning, write the members of its arguments and call kiln_events_close. */
void kiln_events_begin(kiln_json_writer *json, uint64_t id, const char *name, uint64_t ns);
void kiln_events_close(kiln_json_writer *json);
void kiln_events_end(kiln_json_writer *json, uint64_t id, const char *name, uint64_t ns);

#endif
