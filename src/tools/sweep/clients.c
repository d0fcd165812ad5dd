#include "tools/sweep/clients.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "serve/inference.h"
#include "tools/trial.h"

enum { MOST_LATENCY_BYTES = 1 << 27 };

typedef struct client {
  struct crowd *crowd;
  kiln_arena *arena; /* of its request */
  kiln_inference *inference;
  uint64_t due_ns, done_ns;
  STAILQ_ENTRY(client) link;
} client;

typedef struct crowd {
  const kiln_served *served;
  const kiln_inputs *inputs;
  client *clients;
  size_t count;
  kiln_text latencies;

  kiln_mutex lock; /* guards `answered` */
  kiln_condition changed;
  STAILQ_HEAD(, client) answered;
} crowd;

static void on_done(void *user) {
  client *c = user;
  crowd *all = c->crowd;
  c->done_ns = kiln_now_ns();
  kiln_mutex_lock(&all->lock);
  STAILQ_INSERT_TAIL(&all->answered, c, link);
  kiln_condition_signal(&all->changed);
  kiln_mutex_unlock(&all->lock);
}

static client *await_answer(crowd *all) {
  kiln_mutex_lock(&all->lock);
  while (STAILQ_EMPTY(&all->answered)) kiln_condition_wait(&all->changed, &all->lock);
  client *c = STAILQ_FIRST(&all->answered);
  STAILQ_REMOVE_HEAD(&all->answered, link);
  kiln_mutex_unlock(&all->lock);
  return c;
}

static kiln_status *write_request(void *argument) {
  client *c = argument;
  const kiln_inputs *inputs = c->crowd->inputs;
  c->inference = kiln_inference_create(c->arena, c->crowd->served);
  for (const kiln_tensor *in = inputs->tensors; in < inputs->tensors + inputs->count; in++) {
    kiln_tensor *added;
    KILN_TRY(
        kiln_inference_add_input(c->inference, in->name, in->type, in->shape, in->rank, &added));
    added->data = in->data;
  }
  return NULL;
}

static kiln_status *send_request(client *c, uint64_t due_ns) {
  c->due_ns = due_ns;
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &c->arena));
  kiln_status *status = kiln_arena_guard(c->arena, write_request, c);
  if (!status) status = kiln_inference_submit(c->inference, on_done, c);
  if (status) kiln_arena_destroy(c->arena);
  return status;
}

static kiln_status *read_answer(void *inference) { return kiln_inference_collect(inference); }

/* A request is due when its client's last one was done, so a wait for this thread counts too.
 * Even after a failure, none is left in flight. */
static kiln_status *run_for(crowd *all, double seconds, uint64_t *elapsed_ns) {
  const uint64_t start_ns = kiln_now_ns(), end_ns = start_ns + (uint64_t)(seconds * 1e9);
  kiln_status *status = NULL;
  size_t in_flight = 0;
  all->latencies.size = 0;
  while (in_flight < all->count && !(status = send_request(&all->clients[in_flight], start_ns)))
    in_flight++;
  while (in_flight) {
    client *c = await_answer(all);
    if (!status) status = kiln_arena_guard(c->arena, read_answer, c->inference);
    kiln_arena_destroy(c->arena);
    kiln_text_append(&all->latencies, &(uint64_t){c->done_ns - c->due_ns}, sizeof(uint64_t));
    const bool again = !status && c->done_ns < end_ns && all->latencies.size < MOST_LATENCY_BYTES;
    if (again) status = send_request(c, c->done_ns);
    if (!again || status) in_flight--;
  }
  *elapsed_ns = kiln_now_ns() - start_ns;
  return !status && all->latencies.failed ? kiln_out_of_memory() : status;
}

static uint64_t runs_so_far(const kiln_served *served) {
  kiln_counters counters;
  kiln_statistics_read(served->statistics, &counters);
  return counters.executions;
}

static kiln_status *measure(crowd *all, double seconds, kiln_sweep_figures *out) {
  uint64_t elapsed_ns;
  KILN_TRY(run_for(all, KILN_MIN(seconds / 10, 1), &elapsed_ns));
  const uint64_t runs_before = runs_so_far(all->served);
  KILN_TRY(run_for(all, seconds, &elapsed_ns));
  uint64_t *latencies = (void *)all->latencies.data;
  const size_t count = all->latencies.size / sizeof *latencies;
  kiln_sort_durations(latencies, count);
  *out = (kiln_sweep_figures){all->count,
                              count,
                              (double)count * 1e9 / (double)elapsed_ns,
                              (double)count / (double)(runs_so_far(all->served) - runs_before),
                              kiln_percentile(latencies, count, 50),
                              kiln_percentile(latencies, count, 99)};
  return NULL;
}

kiln_status *kiln_clients_measure(const kiln_served *served, const kiln_inputs *inputs,
                                  size_t concurrency, double seconds, kiln_sweep_figures *out) {
  crowd all = {served, inputs, KILN_NEW(inputs->arena, client, concurrency), concurrency};
  for (size_t i = 0; i < concurrency; i++) all.clients[i].crowd = &all;
  STAILQ_INIT(&all.answered);
  kiln_mutex_init(&all.lock);
  kiln_condition_init(&all.changed);
  kiln_status *status = measure(&all, seconds, out);
  kiln_condition_destroy(&all.changed);
  kiln_mutex_destroy(&all.lock);
  kiln_text_free(&all.latencies);
  return status;
}
