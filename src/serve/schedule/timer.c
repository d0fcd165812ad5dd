#include "serve/schedule/timer.h"

#include <stdatomic.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/thread.h"

struct kiln_timer {
  kiln_timers *timers;
  void (*fire)(void *);
  void *user;
  _Atomic uint64_t at_ns; /* written under the lock; KILN_NEVER unless it is listed */
  LIST_ENTRY(kiln_timer) link;
};

struct kiln_timers {
  kiln_mutex lock; /* guards the rest */
  kiln_condition changed, fired;
  LIST_HEAD(, kiln_timer) set; /* a model has one or two, so the list is short */
  const kiln_timer *firing;
  kiln_thread thread;
  bool started, stopping;
};

static void unset(kiln_timer *timer) {
  if (timer->at_ns != KILN_NEVER) LIST_REMOVE(timer, link);
  timer->at_ns = KILN_NEVER;
}

static void keep_time(void *argument) {
  kiln_timers *timers = argument;
  kiln_mutex_lock(&timers->lock);
  while (!timers->stopping) {
    kiln_timer *first = NULL, *timer;
    LIST_FOREACH(timer, &timers->set, link)
      if (!first || timer->at_ns < first->at_ns) first = timer;
    if (!first) {
      kiln_condition_wait(&timers->changed, &timers->lock);
    } else if (first->at_ns > kiln_now_ns()) {
      kiln_condition_wait_until(&timers->changed, &timers->lock, first->at_ns);
    } else {
      unset(first);
      timers->firing = first;
      kiln_mutex_unlock(&timers->lock);
      first->fire(first->user);
      kiln_mutex_lock(&timers->lock);
      timers->firing = NULL;
      kiln_condition_broadcast(&timers->fired);
    }
  }
  kiln_mutex_unlock(&timers->lock);
}

static void destroy_timers(void *argument) {
  kiln_timers *timers = argument;
  kiln_mutex_lock(&timers->lock);
  timers->stopping = true;
  kiln_condition_signal(&timers->changed);
  kiln_mutex_unlock(&timers->lock);
  if (timers->started) kiln_thread_join(&timers->thread);
  kiln_condition_destroy(&timers->fired);
  kiln_condition_destroy(&timers->changed);
  kiln_mutex_destroy(&timers->lock);
}

kiln_timers *kiln_timers_create(kiln_arena *arena) {
  kiln_timers *timers = KILN_NEW(arena, kiln_timers, 1);
  kiln_mutex_init(&timers->lock);
  kiln_condition_init(&timers->changed);
  kiln_condition_init(&timers->fired);
  kiln_arena_defer(arena, destroy_timers, timers);
  return timers;
}

static void destroy_timer(void *argument) {
  kiln_timer *timer = argument;
  kiln_timers *timers = timer->timers;
  kiln_mutex_lock(&timers->lock);
  while (timers->firing == timer) kiln_condition_wait(&timers->fired, &timers->lock);
  unset(timer);
  kiln_mutex_unlock(&timers->lock);
}

kiln_status *kiln_timer_create(kiln_arena *arena, kiln_timers *timers, void (*fire)(void *),
                               void *user, kiln_timer **out) {
  *out = KILN_NEW(arena, kiln_timer, 1);
  **out = (kiln_timer){timers, fire, user, KILN_NEVER};
  kiln_arena_defer(arena, destroy_timer, *out);
  kiln_mutex_lock(&timers->lock);
  kiln_status *status =
      timers->started ? NULL : kiln_thread_start(&timers->thread, "kiln-timers", keep_time, timers);
  timers->started = !status;
  kiln_mutex_unlock(&timers->lock);
  return status;
}

void kiln_timer_fire_by(kiln_timer *timer, uint64_t at_ns) {
  if (at_ns >= timer->at_ns) return;
  kiln_timers *timers = timer->timers;
  kiln_mutex_lock(&timers->lock);
  if (timer->at_ns == KILN_NEVER) LIST_INSERT_HEAD(&timers->set, timer, link);
  if (at_ns < timer->at_ns) timer->at_ns = at_ns;
  kiln_condition_signal(&timers->changed);
  kiln_mutex_unlock(&timers->lock);
}
