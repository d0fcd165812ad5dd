/* Listening sockets, for any protocol. */
#ifndef KILN_NET_LISTENER_H
#define KILN_NET_LISTENER_H

#include "base/text.h"
#include "net/loop.h"

typedef struct kiln_listener {
  int socket;         /* non-blocking; its user closes it */
  kiln_label address; /* as in a URL: "127.0.0.1:8000" or "[::1]:8000" */
} kiln_listener;

/* Port 0 takes any free port. KILN_UNAVAILABLE if the port is taken. Thread-safe. */
kiln_status *kiln_listen(const char *host, int port, kiln_listener *out);

/* Keeps reading and dropping what the peer of a connected socket sends, until it closes or a few
 * seconds pass. Closing on unread data resets the connection, and the peer would lose the reply
 * that says why. The caller still closes `socket`. From the loop's thread. */
void kiln_linger(kiln_loop *loop, int socket);

#endif
