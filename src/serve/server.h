/* What every protocol is handed. It is filled in before the first connection, outlasts the last,
 * and may be used from any thread. */
#ifndef KILN_SERVE_SERVER_H
#define KILN_SERVE_SERVER_H

#include "serve/control/repository.h"
#include "serve/monitor/server_log.h"
#include "serve/monitor/trace.h"
#include "serve/shared_memory.h"

/* The server that the program stands in for, where they disagree. */
typedef enum kiln_personality {
  KILN_AS_KILN,
  KILN_AS_TRITON,
  KILN_AS_TFSERVING,
  KILN_AS_AMDINFER,
} kiln_personality;

typedef struct kiln_server {
  kiln_personality personality;
  const char *name; /* as clients are told it */
  kiln_repository *repository;
  kiln_shared_memory *shared_memory; /* never NULL; empty unless clients may register regions */
  kiln_tracer *tracer;
  kiln_server_log *log;
  bool strict_readiness;      /* a model that failed to load makes the server unready */
  bool allow_client_shm;      /* clients may register shared memory */
  bool allow_client_settings; /* clients may change trace and log settings */
  bool explicit_control;      /* a flag lets clients load and unload, by any server's calls */
  /* Clients may have models loaded from below these folders. */
  const char *const *model_paths;
  size_t model_path_count;
  bool any_model_path; /* and from anywhere, by the calls of the server that it stands in for */
  atomic_bool stopping;
} kiln_server;

/* Whether the server should be sent requests. */
bool kiln_server_is_ready(const kiln_server *server);

/* An error unless clients may load and unload with the calls of the server `whose`. With no flag,
 * they may only under that server's name, and only if it lets them too. */
kiln_status *kiln_server_may_control(const kiln_server *server, kiln_personality whose);

/* KILN_PERMISSION_DENIED unless those calls may name `path`, with its links resolved. */
kiln_status *kiln_server_may_load(const kiln_server *server, kiln_personality whose,
                                  const char *path);

#endif
