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

/* How many connections a listener should hold at once. Thread-safe. */
unsigned kiln_connection_limit(void);

/* Spares the loop a wake-up for each packet of a large body: the socket counts as readable only
 * once a good part of the `due` bytes is there. Call it after each read, until `due` is 0. `*mark`
 * is the socket's, starts at 0, and is 0 again while nothing is held back. */
void kiln_await_bytes(int socket, size_t due, int *mark);

/* Keeps reading and dropping what the peer of a connected socket sends, until it closes or a few
 * seconds pass. Closing on unread data resets the connection, and the peer would lose the reply
 * that says why. The caller still closes `socket`. From the loop's thread. */
void kiln_linger(kiln_loop *loop, int socket);

#endif
