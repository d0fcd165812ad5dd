/* The page at /ui and the calls that it needs beyond the inference protocol. Thread-safe. */
#ifndef KILN_TOOLS_DASHBOARD_DASHBOARD_H
#define KILN_TOOLS_DASHBOARD_DASHBOARD_H

#include "formats/json.h"
#include "net/http.h"
#include "serve/server.h"

typedef struct kiln_dashboard {
  kiln_server *server;
  bool shows_metrics;     /* whoever reaches the page could read /metrics too */
  bool is_local;          /* it is served on a loopback address */
  bool allows_profiling;  /* even if not */
  size_t max_input_bytes; /* of a request, and so of a profile's generated inputs */
  atomic_bool is_profiling;
} kiln_dashboard;

/* Returns false, and leaves the exchange alone, unless its path is the dashboard's. */
bool kiln_dashboard_handle(kiln_dashboard *dashboard, kiln_exchange *exchange);

/* Whether `host`, which may be followed by a port, can only be this machine. */
bool kiln_is_loopback(const char *host);

/* ---- The calls. These need a guard on `arena`. ---- */

typedef kiln_status *kiln_dashboard_call(const kiln_dashboard *dashboard, kiln_arena *arena,
                                         const kiln_json *body, kiln_json_writer *reply);

/* The counters of every version in service. Takes no body. */
kiln_dashboard_call kiln_dashboard_status;
/* A shape and a value for each input that a model requires. */
kiln_dashboard_call kiln_dashboard_inputs;
/* A model's profile, as `kiln explain --json` writes it. Blocks. */
kiln_dashboard_call kiln_dashboard_explain;

/* The model and version that `body` names. It stays loaded as long as `arena` lasts. */
kiln_status *kiln_dashboard_find(const kiln_dashboard *dashboard, kiln_arena *arena,
                                 const kiln_json *body, const kiln_served **out);

#endif
