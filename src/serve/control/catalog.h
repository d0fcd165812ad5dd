/* The repository's own state, shared by the files that implement it.
 *
 * One thread at a time is the controller, which loads and unloads. It builds a model's next listing
 * on the side, and publishes it in one step, so lookups wait only for that step. */
#ifndef KILN_SERVE_CONTROL_CATALOG_H
#define KILN_SERVE_CONTROL_CATALOG_H

#include "base/thread.h"
#include "serve/control/held.h"
#include "serve/control/upload.h"

enum { KILN_NO_VERSION = -1, KILN_MOST_ASKED_VERSIONS = 32 };

/* What became of one version. With neither `held` nor `failure`, it was unloaded. */
typedef struct kiln_slot {
  int64_t number;      /* KILN_NO_VERSION for a failure of the model as a whole */
  kiln_held *held;     /* in service, even if a later load failed */
  const char *failure; /* of the last load */
  kiln_verdict verdict;
  uint64_t failed_stamp; /* of the files that failed; 0 if another try might succeed */
} kiln_slot;

/* A model's versions at one time. Its arena holds a reference to each. */
typedef struct kiln_listing {
  kiln_arena *arena;
  kiln_slot *slots; /* in rising order */
  size_t count;
  const Kiln__Ensemble *ensemble; /* of the last config that was read, or NULL */
} kiln_listing;

/* A name that is, or was, a model's. It lasts as long as the repository. */
typedef struct kiln_entry {
  const char *name;
  const char *folder, *file;           /* of a model that was given outside a repository */
  kiln_listing listing;                /* the controller reads it without the lock */
  const kiln_declared_model *declared; /* or NULL; likewise */
  atomic_bool awaited;                 /* it is loading, or its turn is to come */
  _Atomic int64_t loading;             /* the version, or KILN_NO_VERSION */

  /* The controller's own. */
  bool wanted;  /* it should be in service */
  bool as_step; /* but only because an ensemble is */
  bool due;     /* to be refreshed in this round */
  bool insist;  /* a client asked, so even what has failed is tried again */
  bool visiting;
  bool abandoned; /* its last refresh was not published */
  kiln_upload *upload;
  struct kiln_entry *chain; /* of which it is a stage, or NULL */
  bool has_stages;          /* or once had */
  int64_t
      asked[KILN_MOST_ASKED_VERSIONS]; /* the versions that clients chose, of a model of AMD's */
  size_t asked_count;
  size_t copies;          /* of a worker, beyond the first */
  uint64_t seen, settled; /* in poll mode, its folder's stamp at the last look and the last load */
  uint64_t reported;      /* the hash of the config whose warnings were logged */
  uint64_t published;     /* and of the one whose version policy is shown */
  uint64_t generation;    /* counts the changes to what it serves */
  uint64_t step_generations; /* their sum, when it was last refreshed */
  uint64_t round;            /* in which it was last refreshed */
  uint64_t mark;             /* for walks over ensembles */
} kiln_entry;

struct kiln_repository {
  kiln_repository_options options;
  kiln_engine *engine;
  kiln_reaper *reaper;
  kiln_arena *owner; /* for setting up */
  const char **roots;
  size_t root_count;
  atomic_bool stopping, ready;

  kiln_mutex lock; /* guards the next four, and each entry's listing */
  kiln_arena *arena;
  kiln_map by_name;
  kiln_entry **entries;
  size_t count;

  kiln_mutex control;       /* held by the controller */
  kiln_arena *declarations; /* holds each entry's `declared` */
  uint64_t round, last_mark;
  int depth; /* of the ensembles being refreshed */
};

/* ---- catalog.c ---- */

/* NULL if there is none. */
kiln_entry *kiln_catalog_get(kiln_repository *repository, const char *name);
/* Entry `index`, in the order they were added; NULL past the last. */
kiln_entry *kiln_catalog_at(kiln_repository *repository, size_t index);
/* Finds or makes the entry. Needs no guard. */
kiln_status *kiln_catalog_add(kiln_repository *repository, const char *name, kiln_entry **out);
/* Puts `listing` in service, and hands back the one that it replaces. */
void kiln_catalog_swap(kiln_repository *repository, kiln_entry *entry, kiln_listing *listing);

/* The slot of version `number`, or NULL. */
const kiln_slot *kiln_listing_slot(const kiln_listing *listing, int64_t number);
/* The highest version in service, or NULL. */
kiln_held *kiln_listing_newest(const kiln_listing *listing);
/* The highest slot with a failure, or NULL. */
const kiln_slot *kiln_listing_failure(const kiln_listing *listing);

/* ---- repository.c ---- */

/* Does `work` as the controller, on a thread that gives way to those that serve. Blocks. */
kiln_status *kiln_control_in_background(kiln_repository *repository, kiln_status *(*work)(void *),
                                        void *argument);

/* For the controller. Whichever upload is left in `*upload` is the caller's to destroy. */
kiln_status *kiln_control_load(kiln_repository *repository, const char *name, kiln_upload **upload);

/* ---- endpoints.c ---- */

/* Keeps those of an AMD model's versions that were asked for; by default 1, or else the highest. */
kiln_status *kiln_entry_choose_versions(const kiln_entry *entry, kiln_version_folder *folders,
                                        size_t *count);

/* ---- roots.c ---- */

/* Makes an entry for each model that is in the roots now. */
kiln_status *kiln_roots_scan(kiln_repository *repository);
/* Whether the name could be that of a folder in a root, and of no other place. */
bool kiln_is_model_name(const char *name);

typedef struct kiln_place {
  char folder[4096];
} kiln_place;

/* Where the model lies now. KILN_NOT_FOUND if nowhere; an error too if in two places. */
kiln_status *kiln_roots_locate(kiln_repository *repository, const char *name, kiln_place *out);
bool kiln_roots_hold(kiln_repository *repository, const char *name);

/* ---- refresh.c and steps.c, for the controller ---- */

/* Brings what a wanted model serves in line with its files. Failures are logged, and are kept in
 * its listing. */
void kiln_entry_refresh(kiln_repository *repository, kiln_entry *entry);
/* Takes it out of service, and no longer wants it. The caller destroys the arena of the listing
 * that it had. */
kiln_listing kiln_entry_unload(kiln_repository *repository, kiln_entry *entry);

/* Refreshes those of an ensemble's models that are due. If `entry->insist`, it loads all. */
kiln_status *kiln_steps_load(kiln_repository *repository, kiln_entry *entry,
                             const kiln_config *config);
/* Whether each step's model is in service, and none contains the ensemble. After a failure,
 * `*blocker` is the model in the way, or NULL. */
kiln_status *kiln_steps_check(kiln_repository *repository, kiln_entry *entry,
                              const kiln_config *config, const kiln_entry **blocker);
/* Changes whenever what a step's model serves does. Accepts NULL. */
uint64_t kiln_steps_generations(kiln_repository *repository, const Kiln__Ensemble *ensemble);
/* Unloads the models that nothing but this ensemble wants, and the ensemble. */
void kiln_steps_unload(kiln_repository *repository, kiln_entry *entry);
/* Unloads the stages that a chain has no longer. */
void kiln_stages_prune(kiln_repository *repository, const kiln_entry *chain);

/* Refreshes the models that are due, and then the ensembles whose steps have changed. */
void kiln_refresh_due(kiln_repository *repository);

/* ---- poll.c ---- */

/* The poller lives in `arena`, which needs a guard. Its thread does nothing until the repository is
 * ready. */
kiln_status *kiln_poller_create(kiln_arena *arena, kiln_repository *repository);
/* The stamp of the model's folder, or 0 if it has none. */
uint64_t kiln_entry_stamp(kiln_repository *repository, const kiln_entry *entry);
/* Lets the threads that serve go before the calling one, for the rest of its life. */
void kiln_step_back(void);

#endif
