/* What one version of a model has done since it was loaded. Thread-safe; each record takes one
 * lock, and reads no clock. */
#ifndef KILN_SERVE_MONITOR_STATISTICS_H
#define KILN_SERVE_MONITOR_STATISTICS_H

#include "base/arena.h"

/* The stages of a request, as kiln_now_ns gave them. A stage that was not reached, or that took no
 * time worth a reading of the clock, may be left at 0. */
typedef struct kiln_timestamps {
  uint64_t received, queued;
  uint64_t compute_start; /* it left the queue */
  uint64_t input_end;     /* its batch was put together */
  uint64_t output_start;  /* the model had run */
  uint64_t compute_end;   /* its batch was taken apart */
  uint64_t done;
} kiln_timestamps;

/* A copy in which each stage that is 0 has the time of its neighbour. */
kiln_timestamps kiln_timestamps_complete(const kiln_timestamps *times);

typedef enum kiln_outcome {
  KILN_OUTCOME_COMPUTED,
  KILN_OUTCOME_CACHED,
  KILN_OUTCOME_REJECTED, /* by a full queue, or after its time in the queue ran out */
  KILN_OUTCOME_CANCELLED,
  KILN_OUTCOME_FAILED,  /* in the model */
  KILN_OUTCOME_INVALID, /* before it was queued; as in Triton, that is not the model's failure */
  KILN_OUTCOME_COUNT,
} kiln_outcome;

/* What a submitted request that ended with `status`, which may be NULL, counts as. */
kiln_outcome kiln_outcome_of(const kiln_status *status);

typedef struct kiln_statistics kiln_statistics;

/* It lives in `arena`, which needs a guard. */
kiln_statistics *kiln_statistics_create(kiln_arena *arena);
/* For a version that is loaded again, before others can see `fresh`. */
void kiln_statistics_inherit(kiln_statistics *fresh, kiln_statistics *replaced);

/* A request of `rows` batch items (1 if the model does not batch) has ended. */
void kiln_statistics_request(kiln_statistics *statistics, kiln_outcome outcome, size_t rows,
                             const kiln_timestamps *times);
/* The model has run once, with success, on `rows` items. Reads the four compute stages. */
void kiln_statistics_batch(kiln_statistics *statistics, size_t rows, const kiln_timestamps *times);
/* The time of a lookup in the response cache; for a miss, that of the insertion too. */
void kiln_statistics_cache(kiln_statistics *statistics, bool hit, uint64_t ns);
/* Requests have begun (above 0) or ceased (below 0) to wait. Takes no lock. */
void kiln_statistics_pending(kiln_statistics *statistics, int change);

/* ---- Reading ---- */

typedef struct kiln_duration {
  uint64_t count, ns;
} kiln_duration;

typedef struct kiln_compute_durations {
  kiln_duration input, infer, output;
} kiln_compute_durations;

enum { KILN_LATENCY_BOUNDS = 19, KILN_MAX_BATCH_SIZES = 256 };

/* Rising. Bucket i holds the durations above bound i - 1 and up to bound i; the last, the rest. */
extern const uint64_t kiln_latency_bounds_ns[KILN_LATENCY_BOUNDS];

typedef struct kiln_histogram {
  kiln_duration total;
  uint64_t buckets[KILN_LATENCY_BOUNDS + 1];
} kiln_histogram;

typedef struct kiln_batch_statistics {
  size_t rows;
  kiln_compute_durations compute;
} kiln_batch_statistics;

typedef struct kiln_counters {
  uint64_t outcomes[KILN_OUTCOME_COUNT];
  uint64_t rows, executions;          /* cached answers are in neither */
  kiln_histogram success, queue, run; /* of the requests that succeeded */
  kiln_duration fail, cache_hit, cache_miss;
  kiln_compute_durations compute;
  /* All above are sums of uint64_t. */
  uint64_t last_done_ns; /* 0 before the first request */
  int64_t pending;
  /* In rising order, for the first KILN_MAX_BATCH_SIZES sizes that occurred. */
  size_t batch_size_count;
  kiln_batch_statistics batches[KILN_MAX_BATCH_SIZES];
} kiln_counters;

/* Copies the counters as they were at one moment. */
void kiln_statistics_read(kiln_statistics *statistics, kiln_counters *out);
/* The same, with the sums of earlier loads of this version added, as metrics want them. */
void kiln_statistics_read_lifetime(kiln_statistics *statistics, kiln_counters *out);

typedef enum kiln_stage {
  KILN_STAGE_REQUEST,
  KILN_STAGE_QUEUE,
  KILN_STAGE_INPUT,
  KILN_STAGE_INFER,
  KILN_STAGE_OUTPUT,
  KILN_STAGE_COUNT,
} kiln_stage;

kiln_duration kiln_counters_stage(const kiln_counters *counters, kiln_stage stage);

enum { KILN_RECENT_REQUESTS = 1024 };

/* Copies how long the stage took in the latest requests that succeeded, in microseconds and in no
 * order. Returns how many there are. */
size_t kiln_statistics_recent(kiln_statistics *statistics, kiln_stage stage,
                              uint32_t out[KILN_RECENT_REQUESTS]);

#endif
