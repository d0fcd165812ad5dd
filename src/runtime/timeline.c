#include "runtime/timeline.h"

#include <string.h>

#include "base/clock.h"
#include "runtime/bands.h"
#include "runtime/run.h"

/* A longer pause between a thread's tiles is a wait, or work for another run, and should show. */
enum { LONGEST_PAUSE_NS = 2000 };
/* A thread takes so many slices at a time, so that it shares no cache line. One with no tiles is
 * unused. */
enum { CHUNK = 8, MOST_ROOM = KILN_MAX_SLICES + KILN_MAX_CPUS * CHUNK };

static size_t count_of(const kiln_timeline *timeline) {
  return KILN_MIN(atomic_load_explicit(&timeline->count, memory_order_relaxed), timeline->room);
}

static void add(kiln_timeline *timeline, kiln_slice slice) {
  static _Thread_local struct {
    uint64_t serial;
    size_t index;
  } latest;
  const uint64_t end_ns = kiln_now_ns();
  kiln_slice *last = latest.serial == timeline->serial ? &timeline->slices[latest.index] : NULL;
  if (last && last->last_layer == slice.last_layer &&
      slice.start_ns - (last->start_ns + last->duration_ns) < LONGEST_PAUSE_NS) {
    last->duration_ns = end_ns - last->start_ns;
    last->tiles += slice.tiles;
    return;
  }
  size_t index = latest.index + 1;
  if (!last || index % CHUNK == 0) {
    index = atomic_fetch_add_explicit(&timeline->count, CHUNK, memory_order_relaxed);
    if (index >= timeline->room) return;
    memset(&timeline->slices[index], 0, CHUNK * sizeof slice);
  }
  slice.duration_ns = end_ns - slice.start_ns;
  slice.thread = kiln_thread_id();
  timeline->slices[index] = slice;
  latest.serial = timeline->serial;
  latest.index = index;
}

/* Its layers are given by the ids of their first outputs. */
static kiln_slice slice_of(const kiln_plan_step *step, uint64_t start_ns, size_t tiles) {
  return (kiln_slice){.first_layer = (size_t)(step - step->earlier_links)->node->outputs[0]->id,
                      .last_layer = (size_t)step->node->outputs[0]->id,
                      .start_ns = start_ns,
                      .tiles = tiles};
}

/* Turns those ids into indices. False if the profile lacks one. */
static bool find_layers(const kiln_run *run, kiln_slice *slice) {
  const size_t first = run->frame->layers[slice->first_layer];
  const size_t last = run->frame->layers[slice->last_layer];
  slice->first_layer = first - 1;
  slice->last_layer = last - 1;
  return first && last;
}

static kiln_status *run_tile(kiln_job *job, uint32_t index, void *scratch) {
  kiln_run *run = (kiln_run *)job;
  const uint64_t start_ns = kiln_now_ns();
  KILN_TRY(run->timeline.wrapped.run_tile(job, index, scratch));
  if (run->model->foreign) {
    add(&run->timeline,
        (kiln_slice){.last_layer = run->layer_count - 1, .start_ns = start_ns, .tiles = 1});
  } else if (run->position.step) {
    kiln_slice slice = slice_of(run->position.step, start_ns, 1);
    if (find_layers(run, &slice)) add(&run->timeline, slice);
  }
  return NULL;
}

/* The first band is still making the layers. */
void kiln_timeline_add_band(kiln_run *run, const kiln_plan_step *step, uint64_t start_ns,
                            size_t tiles) {
  add(&run->timeline, slice_of(step, start_ns, tiles));
}

void kiln_timeline_end_bands(kiln_run *run) {
  kiln_timeline *timeline = &run->timeline;
  for (kiln_slice *slice = timeline->slices; slice < timeline->slices + count_of(timeline); slice++)
    if (slice->tiles && !find_layers(run, slice)) slice->tiles = 0;
}

static void close_gaps(kiln_timeline *timeline) {
  size_t kept = 0;
  for (size_t i = 0; i < count_of(timeline) && kept < KILN_MAX_SLICES; i++)
    if (timeline->slices[i].tiles) timeline->slices[kept++] = timeline->slices[i];
  timeline->count = kept;
}

/* At worst, each tile is a new thread's. */
static size_t room_for(const kiln_run *run, size_t tiles) {
  const bool are_bands = !run->model->foreign && run->stage == KILN_BANDING;
  return tiles * kiln_round_up(are_bands ? run->model->routines.node_count : 1, CHUNK);
}

static kiln_status *advance(kiln_job *job, uint32_t *tiles) {
  kiln_run *run = (kiln_run *)job;
  kiln_timeline *timeline = &run->timeline;
  KILN_TRY(timeline->wrapped.advance(job, tiles));
  if (!*tiles) close_gaps(timeline);
  const size_t count = count_of(timeline), needed = count + room_for(run, *tiles);
  if (needed <= timeline->room || timeline->room == MOST_ROOM) return NULL;
  const kiln_allocator *allocator = &run->model->context->allocator;
  const size_t room = KILN_MIN(KILN_MAX(2 * needed, 256), MOST_ROOM);
  kiln_slice *slices = kiln_alloc(allocator, room * sizeof *slices);
  if (!slices) return kiln_out_of_memory();
  if (count) memcpy(slices, timeline->slices, count * sizeof *slices);
  kiln_free(allocator, timeline->slices, timeline->room * sizeof *slices);
  timeline->slices = slices;
  timeline->room = room;
  return NULL;
}

void kiln_timeline_start(kiln_run *run) {
  static _Atomic uint64_t serials;
  run->timeline = (kiln_timeline){++serials, run->job};
  run->job.advance = advance;
  run->job.run_tile = run_tile;
}

void kiln_timeline_clear(kiln_run *run) {
  kiln_free(&run->model->context->allocator, run->timeline.slices,
            run->timeline.room * sizeof(kiln_slice));
  run->timeline = (kiln_timeline){0};
}

const kiln_slice *kiln_run_slice(const kiln_run *run, size_t index) {
  return run->layer_count && index < count_of(&run->timeline) ? &run->timeline.slices[index] : NULL;
}
