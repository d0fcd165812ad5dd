#include "net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Returns -1 with errno set. */
static int open_socket(const struct addrinfo *address) {
  const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return -1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)); /* connections inherit it */
  if (!bind(fd, address->ai_addr, address->ai_addrlen) && !listen(fd, SOMAXCONN)) return fd;
  const int error = errno;
  close(fd);
  errno = error;
  return -1;
}

static kiln_label bound_address(int fd) {
  struct sockaddr_storage address = {0};
  socklen_t size = sizeof address;
  char host[128] = "", port[8] = "";
  if (!getsockname(fd, (struct sockaddr *)&address, &size))
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
  kiln_label label;
  snprintf(label.text, sizeof label.text, address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
           port);
  return label;
}

kiln_status *kiln_listen(const char *host, int port, kiln_listener *out) {
  char service[16];
  snprintf(service, sizeof service, "%d", port);
  struct addrinfo *addresses;
  const int unresolved =
      getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
  if (unresolved) return kiln_invalid("cannot listen on '%s': %s", host, gai_strerror(unresolved));
  /* A name with both kinds of address means the IPv4 one, which more clients try. */
  const struct addrinfo *chosen = addresses;
  while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
  out->socket = open_socket(chosen);
  const int error = errno;
  freeaddrinfo(addresses);
  if (out->socket >= 0) {
    out->address = bound_address(out->socket);
    return NULL;
  }
  if (error == EADDRINUSE)
    return kiln_errorf(KILN_UNAVAILABLE, "port %d of %s is in use by another program", port, host);
  return kiln_invalid("cannot listen on port %d of %s: %s", port, host, strerror(error));
}

unsigned kiln_connection_limit(void) {
  enum { MOST_CONNECTIONS = 4096, SPARE_DESCRIPTORS = 64 };
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit)) return MOST_CONNECTIONS;
  return (unsigned)KILN_MIN(MOST_CONNECTIONS,
                            KILN_MAX(limit.rlim_cur, 2UL * SPARE_DESCRIPTORS) - SPARE_DESCRIPTORS);
}

void kiln_await_bytes(int socket, size_t due, int *mark) {
  enum { MOST = 512 * 1024, LEAST = 32 * 1024 };
  int wanted = due < LEAST ? 0 : MOST;
  while ((size_t)wanted > due) wanted /= 2;
  if (wanted != *mark) setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &wanted, sizeof wanted);
  *mark = wanted;
}

enum { LINGER_MS = 5000 };

typedef struct lingering {
  uv_tcp_t connection;
  uv_timer_t timer;
  int open_handles;
  char sink[16384];
} lingering;

static void on_closed(uv_handle_t *handle) {
  lingering *l = handle->data;
  if (!--l->open_handles) free(l);
}

static void stop_lingering(uv_timer_t *timer) {
  lingering *l = timer->data;
  uv_close((uv_handle_t *)&l->connection, on_closed);
  uv_close((uv_handle_t *)&l->timer, on_closed);
}

static void offer_sink(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
  (void)suggested;
  lingering *l = handle->data;
  *buffer = uv_buf_init(l->sink, sizeof l->sink);
}

static void on_dropped(uv_stream_t *stream, ssize_t bytes, const uv_buf_t *buffer) {
  (void)buffer;
  if (bytes < 0) stop_lingering(&((lingering *)stream->data)->timer);
}

void kiln_linger(kiln_loop *loop, int socket) {
  lingering *l = malloc(sizeof *l);
  if (!l) return;
  uv_tcp_init(&loop->uv, &l->connection);
  uv_timer_init(&loop->uv, &l->timer);
  l->connection.data = l->timer.data = l;
  l->open_handles = 2;
  const int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
  const bool opened = copy >= 0 && !uv_tcp_open(&l->connection, copy);
  if (copy >= 0 && !opened) close(copy);
  const bool reading =
      opened && !uv_read_start((uv_stream_t *)&l->connection, offer_sink, on_dropped);
  uv_timer_start(&l->timer, stop_lingering, reading ? LINGER_MS : 0, 0);
}
