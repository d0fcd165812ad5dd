/* Sends requests to servers: one at a time, or as a timed load. Everything here is for one thread,
 * and needs a guard on the driver's arena, which owns all that is returned.
 *
 * A lost connection, a time-out or an interrupt ends the driver: that call and all later ones fail.
 * An error that a server answers with does not. */
#ifndef KILN_TOOLS_LOAD_DRIVER_H
#define KILN_TOOLS_LOAD_DRIVER_H

#include "net/client.h"

enum { KILN_MOST_IN_FLIGHT = 1000 };

typedef struct kiln_driver kiln_driver;

/* Until the arena goes, SIGINT and SIGTERM only end the driver. */
kiln_status *kiln_driver_open(kiln_arena *arena, double timeout_s, kiln_driver **out);
bool kiln_driver_has_ended(const kiln_driver *driver);
/* `url` must last as long as the arena. */
kiln_status *kiln_driver_add_client(kiln_driver *driver, const kiln_url *url, kiln_client **out);

typedef struct kiln_reply {
  kiln_text *body;
  size_t split; /* the size of the JSON, if binary tensors follow it */
} kiln_reply;

kiln_status *kiln_driver_ask(kiln_driver *driver, kiln_client *client, kiln_client_request request,
                             kiln_reply *out);

/* One of the two is 0. */
typedef struct kiln_level {
  size_t concurrency; /* closed load: each reply is followed by a request */
  double rate;        /* open load: requests per second, at the times of a Poisson process */
} kiln_level;

typedef struct kiln_measurement {
  kiln_level level;
  uint64_t *latencies; /* sorted, of the timed requests that succeeded */
  size_t count;
  uint64_t elapsed_ns;
  uint64_t client_cpu_ns;
  size_t sent, failed;       /* these include the warm-up */
  const char *first_failure; /* or NULL */
} kiln_measurement;

/* Warms up, sends the requests in turn for `seconds`, and awaits the last replies. In an open load
 * a latency counts from when the request was due. If this fails, `*out` holds what came before. */
kiln_status *kiln_driver_measure(kiln_driver *driver, kiln_client *client,
                                 const kiln_client_request *requests, size_t request_count,
                                 kiln_level level, double seconds, kiln_measurement *out);

#endif
