/* Poll mode: a thread that keeps what is served in line with the folders. */
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "serve/control/catalog.h"
#include "serve/control/stamp.h"

/* A folder that changes within this time is taken to be in the middle of a copy. */
static const uint64_t SETTLE_NS = 250000000;
/* About a tenth of a busy core, so that a load is slowed but never starved. */
enum { NICENESS = 10 };

typedef struct poller {
  kiln_repository *repository;
  kiln_thread thread;
  bool unreadable; /* a root was, at the last look */
  kiln_mutex lock;
  kiln_condition woken;
  bool stopping;
} poller;

/* On Linux each thread has a niceness of its own. */
void kiln_step_back(void) {
  const id_t thread = (id_t)gettid();
  setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + NICENESS);
}

uint64_t kiln_entry_stamp(kiln_repository *r, const kiln_entry *entry) {
  kiln_place place;
  kiln_status *status = kiln_roots_locate(r, entry->name, &place);
  const kiln_code code = kiln_status_code(status);
  kiln_status_free(status);
  if (code == KILN_NOT_FOUND) return 0;
  return code ? code : kiln_stamp_model(place.folder, entry->file) | 1;
}

/* Returns false if the server is stopping. */
static bool sleep_for(poller *p, uint64_t ns) {
  const uint64_t until_ns = kiln_now_ns() + ns;
  kiln_mutex_lock(&p->lock);
  while (!p->stopping && kiln_now_ns() < until_ns)
    kiln_condition_wait_until(&p->woken, &p->lock, until_ns);
  const bool going = !p->stopping;
  kiln_mutex_unlock(&p->lock);
  return going;
}

/* A root that has gone, as a network share may, is no reason to unload its models. */
static bool scan(poller *p) {
  kiln_status *status = kiln_roots_scan(p->repository);
  if (status && !p->unreadable)
    kiln_log(&p->repository->options.log, KILN_LOG_ERROR, "%s; the models stay as they are",
             kiln_status_message(status));
  p->unreadable = status != NULL;
  kiln_status_free(status);
  return !p->unreadable;
}

static bool has_changed(const kiln_entry *entry) {
  if (entry->chain || entry->upload) return false;
  return entry->seen ? entry->seen != entry->settled : entry->wanted;
}

static bool look_for_changes(kiln_repository *r) {
  bool any = false;
  kiln_entry *entry;
  for (size_t i = 0; (entry = kiln_catalog_at(r, i)); i++) {
    entry->seen = kiln_entry_stamp(r, entry);
    any |= has_changed(entry);
  }
  return any;
}

static void follow_settled_changes(kiln_repository *r) {
  kiln_entry *entry;
  for (size_t i = 0; (entry = kiln_catalog_at(r, i)); i++) {
    if (!has_changed(entry) || kiln_entry_stamp(r, entry) != entry->seen) continue;
    entry->wanted = entry->due = entry->seen != 0;
    if (entry->wanted) continue;
    entry->settled = 0;
    kiln_arena_destroy(kiln_entry_unload(r, entry).arena);
  }
  kiln_refresh_due(r);
}

static void poll_folders(void *argument) {
  poller *p = argument;
  kiln_repository *r = p->repository;
  kiln_step_back();
  while (sleep_for(p, r->options.poll_ns)) {
    if (!r->ready) continue;
    kiln_mutex_lock(&r->control);
    if (scan(p) && look_for_changes(r) && sleep_for(p, SETTLE_NS) && scan(p))
      follow_settled_changes(r);
    kiln_mutex_unlock(&r->control);
  }
}

static void stop(void *argument) {
  poller *p = argument;
  kiln_repository_stop_loading(p->repository);
  kiln_mutex_lock(&p->lock);
  p->stopping = true;
  kiln_condition_signal(&p->woken);
  kiln_mutex_unlock(&p->lock);
  kiln_thread_join(&p->thread);
  kiln_condition_destroy(&p->woken);
  kiln_mutex_destroy(&p->lock);
}

kiln_status *kiln_poller_create(kiln_arena *arena, kiln_repository *repository) {
  poller *p = KILN_NEW(arena, poller, 1);
  p->repository = repository;
  kiln_mutex_init(&p->lock);
  kiln_condition_init(&p->woken);
  KILN_TRY(kiln_thread_start(&p->thread, "kiln-poll", poll_folders, p));
  kiln_arena_defer(arena, stop, p);
  return NULL;
}
