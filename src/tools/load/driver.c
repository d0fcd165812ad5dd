#include "tools/load/driver.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "formats/json.h"
#include "formats/plain_text.h"
#include "net/file_limit.h"
#include "protocol/kserve/http.h"
#include "tools/trial.h"

enum { WATCH_MS = 50, MOST_REQUESTS = 1 << 26, NS_PER_S = 1000000000 };

typedef struct slot {
  kiln_client_call call; /* first, so that each converts to the other */
  kiln_driver *driver;
  uint64_t due_ns; /* 0 while it is idle */
  SLIST_ENTRY(slot) link;
} slot;

/* One stretch of sending. */
typedef struct burst {
  kiln_client *client;
  const kiln_client_request *requests;
  size_t request_count;
  kiln_level level;
  uint64_t end_ns, next_ns; /* in an open load, when the next request is due */
  size_t sent, failed, in_flight;
  bool sending;
  unsigned short seed[3]; /* the same each time, so that servers meet the same arrivals */
} burst;

struct kiln_driver {
  kiln_arena *arena;
  double timeout_s;
  uv_loop_t loop;
  uv_signal_t signals[2];
  uv_timer_t watchdog;
  int alarm_fd; /* the loop's own timers count whole milliseconds */
  uv_poll_t alarm;

  burst burst;
  kiln_text latencies;
  kiln_status *ended, *first_failure;
  kiln_text first_failure_body;
  SLIST_HEAD(, slot) idle;
  slot slots[KILN_MOST_IN_FLIGHT];
};

/* ---- On the loop, where nothing is taken from the arena ---- */

/* Consumes `why`. */
static void end(kiln_driver *d, kiln_status *why) {
  if (d->ended)
    kiln_status_free(why);
  else
    d->ended = why;
}

/* Ends with the requests in flight as failures. */
static void give_up(kiln_driver *d, kiln_status *why) {
  if (!d->ended) d->burst.failed += d->burst.in_flight;
  if (!d->ended && !d->first_failure) d->first_failure = kiln_status_clone(why);
  end(d, why);
}

static void send_one(kiln_driver *d, uint64_t due_ns) {
  burst *b = &d->burst;
  slot *s = SLIST_FIRST(&d->idle);
  SLIST_REMOVE_HEAD(&d->idle, link);
  s->due_ns = due_ns;
  s->call.request = &b->requests[b->sent++ % b->request_count];
  b->in_flight++;
  b->client->send(b->client, &s->call);
}

static void send_closed(kiln_driver *d) {
  burst *b = &d->burst;
  while (!d->ended && b->sending && b->in_flight < b->level.concurrency) {
    const uint64_t now = kiln_now_ns();
    b->sending = b->sent < b->level.concurrency || (now < b->end_ns && b->sent < MOST_REQUESTS);
    if (b->sending) send_one(d, now);
  }
}

/* A request that finds no idle slot stays due, and its wait counts in its latency. */
static void send_open(kiln_driver *d) {
  burst *b = &d->burst;
  const uint64_t now = kiln_now_ns();
  while (!d->ended && b->next_ns <= now && b->next_ns < b->end_ns && !SLIST_EMPTY(&d->idle)) {
    const uint64_t due_ns = b->next_ns;
    b->next_ns += (uint64_t)(-log1p(-erand48(b->seed)) / b->level.rate * NS_PER_S);
    send_one(d, due_ns);
  }
  if (b->sent >= MOST_REQUESTS) b->end_ns = KILN_MIN(b->end_ns, b->next_ns);
  const uint64_t wake_ns = KILN_MIN(b->next_ns, b->end_ns);
  b->sending = b->next_ns < b->end_ns || now < b->end_ns;
  if (wake_ns <= now) return;
  const uint64_t wait = wake_ns - KILN_MIN(kiln_now_ns(), wake_ns - 1);
  const struct itimerspec when = {.it_value = {(time_t)(wait / NS_PER_S), (long)(wait % NS_PER_S)}};
  timerfd_settime(d->alarm_fd, 0, &when, NULL);
}

static void send_due(kiln_driver *d) { d->burst.level.concurrency ? send_closed(d) : send_open(d); }

static void on_done(kiln_client_call *call) {
  slot *s = (slot *)call;
  kiln_driver *d = s->driver;
  const uint64_t latency = kiln_now_ns() - s->due_ns;
  if (d->ended || !call->answered) {
    give_up(d, call->failure);
    return;
  }
  if (!call->failure) {
    kiln_text_append(&d->latencies, &latency, sizeof latency);
  } else if (d->burst.failed++, d->first_failure) {
    kiln_status_free(call->failure);
  } else {
    d->first_failure = call->failure;
    kiln_text_append(&d->first_failure_body, kiln_text_string(&call->reply), call->reply.size);
  }
  s->due_ns = 0;
  SLIST_INSERT_HEAD(&d->idle, s, link);
  d->burst.in_flight--;
  if (d->burst.sending) send_due(d);
}

static void on_alarm(uv_poll_t *alarm, int status, int events) {
  (void)status, (void)events;
  kiln_driver *d = alarm->loop->data;
  if (read(d->alarm_fd, &(uint64_t){0}, sizeof(uint64_t)) > 0 && d->burst.sending) send_due(d);
}

static void on_watch(uv_timer_t *watchdog) {
  kiln_driver *d = watchdog->loop->data;
  const uint64_t now = kiln_now_ns();
  for (const slot *s = d->slots; s < d->slots + KILN_MOST_IN_FLIGHT && !d->ended; s++)
    if (s->due_ns && (double)(now - s->due_ns) > d->timeout_s * NS_PER_S)
      give_up(d, kiln_errorf(KILN_DEADLINE_EXCEEDED, "no reply within %g s (see --timeout)",
                             d->timeout_s));
}

static void on_signal(uv_signal_t *signal, int number) {
  (void)number;
  end(signal->loop->data, kiln_errorf(KILN_CANCELLED, "interrupted"));
}

/* ---- Bursts ---- */

/* Returns how long it took. A closed load sends at least one request for each seat. */
static uint64_t run_burst(kiln_driver *d, burst plan, double seconds) {
  const uint64_t start = kiln_now_ns();
  d->burst = plan;
  d->burst.sending = true;
  d->burst.seed[2] = 0x5eed;
  d->burst.next_ns = start;
  d->burst.end_ns = start + (uint64_t)(seconds * NS_PER_S);
  d->latencies.size = 0;
  uv_update_time(&d->loop);
  send_due(d);
  while (!d->ended && (d->burst.sending || d->burst.in_flight)) uv_run(&d->loop, UV_RUN_ONCE);
  if (d->latencies.failed) end(d, kiln_out_of_memory());
  return kiln_now_ns() - start;
}

/* Returns the first failure since the last call, with what the server said of it; or NULL. */
static kiln_status *take_failure(kiln_driver *d) {
  if (!d->first_failure) return NULL;
  kiln_text *body = &d->first_failure_body;
  const kiln_json *json = NULL;
  if (body->size) kiln_status_free(kiln_json_parse(d->arena, body, &json));
  const kiln_json *error = kiln_json_member(json, "error");
  const kiln_string said = error && error->kind == KILN_JSON_STRING
                               ? error->text
                               : (kiln_string){kiln_text_string(body), body->size};
  kiln_status *failure = kiln_errorf(kiln_status_code(d->first_failure), "%s%s%.*s",
                                     kiln_status_message(d->first_failure), said.size ? ": " : "",
                                     (int)KILN_MIN(said.size, 500), said.data);
  kiln_status_free(d->first_failure);
  d->first_failure = NULL;
  body->size = 0;
  return failure;
}

kiln_status *kiln_driver_ask(kiln_driver *d, kiln_client *client, kiln_client_request request,
                             kiln_reply *out) {
  if (d->ended) return kiln_status_clone(d->ended);
  const kiln_client_request *kept = kiln_arena_copy(d->arena, &request, sizeof request);
  run_burst(d, (burst){client, kept, 1, {1}}, 0);
  if (d->ended) return kiln_status_clone(d->ended);
  KILN_TRY(take_failure(d));
  kiln_client_call *call = &SLIST_FIRST(&d->idle)->call;
  *out = (kiln_reply){kiln_arena_text(d->arena), call->split};
  *out->body = call->reply;
  call->reply = (kiln_text){0};
  return NULL;
}

static uint64_t thread_cpu_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static void free_status(void *status) { kiln_status_free(status); }

kiln_status *kiln_driver_measure(kiln_driver *d, kiln_client *client,
                                 const kiln_client_request *requests, size_t request_count,
                                 kiln_level level, double seconds, kiln_measurement *out) {
  *out = (kiln_measurement){level};
  const double stretches[] = {KILN_MIN(seconds / 10, 1), seconds};
  for (size_t i = 0; i < KILN_COUNT(stretches) && !d->ended; i++) {
    const uint64_t cpu_before = thread_cpu_ns();
    out->elapsed_ns = run_burst(d, (burst){client, requests, request_count, level}, stretches[i]);
    out->client_cpu_ns = thread_cpu_ns() - cpu_before;
    out->sent += d->burst.sent;
    out->failed += d->burst.failed;
    out->count = i ? d->latencies.size / sizeof(uint64_t) : 0;
  }
  if (out->count) {
    out->latencies = kiln_arena_copy(d->arena, d->latencies.data, d->latencies.size);
    kiln_sort_durations(out->latencies, out->count);
  }
  kiln_status *failure = take_failure(d);
  kiln_arena_defer(d->arena, free_status, failure);
  out->first_failure = failure ? kiln_status_message(failure) : NULL;
  return kiln_status_clone(d->ended);
}

/* ---- Life cycle ---- */

static void close_handle(uv_handle_t *handle, void *unused) {
  (void)unused;
  if (!uv_is_closing(handle)) uv_close(handle, NULL);
}

static void close_driver(void *driver) {
  kiln_driver *d = driver;
  uv_walk(&d->loop, close_handle, NULL);
  uv_run(&d->loop, UV_RUN_DEFAULT);
  uv_loop_close(&d->loop);
  if (d->alarm_fd >= 0) close(d->alarm_fd);
  for (size_t i = 0; i < KILN_MOST_IN_FLIGHT; i++) kiln_text_free(&d->slots[i].call.reply);
  kiln_text_free(&d->latencies);
  kiln_text_free(&d->first_failure_body);
  kiln_status_free(d->first_failure);
  kiln_status_free(d->ended);
}

kiln_status *kiln_driver_open(kiln_arena *arena, double timeout_s, kiln_driver **out) {
  kiln_driver *d = *out = KILN_NEW(arena, kiln_driver, 1);
  d->arena = arena;
  d->timeout_s = timeout_s;
  for (slot *s = d->slots; s < d->slots + KILN_MOST_IN_FLIGHT; s++) {
    *s = (slot){{.done = on_done}, d};
    SLIST_INSERT_HEAD(&d->idle, s, link);
  }
  int error = uv_loop_init(&d->loop);
  if (error) return kiln_errorf(KILN_UNAVAILABLE, "no event loop: %s", uv_strerror(error));
  d->loop.data = d;
  d->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
  error = d->alarm_fd < 0 ? -errno : uv_poll_init(&d->loop, &d->alarm, d->alarm_fd);
  kiln_arena_defer(arena, close_driver, d);
  if (error) return kiln_errorf(KILN_UNAVAILABLE, "no timer: %s", uv_strerror(error));
  uv_poll_start(&d->alarm, UV_READABLE, on_alarm);
  uv_timer_init(&d->loop, &d->watchdog);
  uv_timer_start(&d->watchdog, on_watch, WATCH_MS, WATCH_MS);
  kiln_raise_file_limit();
  signal(SIGPIPE, SIG_IGN);
  for (size_t i = 0; i < KILN_COUNT(d->signals); i++) {
    uv_signal_init(&d->loop, &d->signals[i]);
    uv_signal_start_oneshot(&d->signals[i], on_signal, i ? SIGTERM : SIGINT);
  }
  return NULL;
}

bool kiln_driver_has_ended(const kiln_driver *driver) { return driver->ended; }

static void close_client(void *client) { ((kiln_client *)client)->close(client); }

kiln_status *kiln_driver_add_client(kiln_driver *d, const kiln_url *url, kiln_client **out) {
  KILN_TRY(url->is_grpc ? kiln_grpc_client_open(&d->loop, url, out)
                        : kiln_http_client_open(&d->loop, url, KILN_KSERVE_SPLIT_HEADER, out));
  kiln_arena_defer(d->arena, close_client, *out);
  return NULL;
}
