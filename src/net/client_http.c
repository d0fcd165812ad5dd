/* The HTTP client: libcurl's multi interface on the loop. */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "net/client.h"

/* libcurl brings thirty libraries with it, which would slow the start of every command and stay in
 * the server's memory. So it is loaded here, and not linked. */
/* clang-format off */
#define CURL_FUNCTIONS(X) \
  X(global_init) X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
  X(multi_init) X(multi_setopt) X(multi_add_handle) X(multi_remove_handle) X(multi_assign) \
  X(multi_socket_action) X(multi_info_read) X(multi_cleanup)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(curl_##name) *(name);
  CURL_FUNCTIONS(DECLARE)
} curl;

static kiln_status *load_curl(void) {
  void *library = dlopen("libcurl.so.4", RTLD_NOW);
  bool found = library;
#define FIND(name) found = found && (*(void **)&curl.name = dlsym(library, "curl_" #name));
  CURL_FUNCTIONS(FIND)
  return found ? NULL : kiln_errorf(KILN_UNAVAILABLE, "HTTP needs libcurl: %s", dlerror());
}

typedef struct http_client http_client;

/* A handle, which serves one call after another. */
typedef struct transfer {
  http_client *client;
  CURL *easy;
  kiln_client_call *call;
  struct curl_slist headers[3];
  kiln_label split_line;
  char error[CURL_ERROR_SIZE];
  SLIST_ENTRY(transfer) in_all, in_idle;
} transfer;

struct http_client {
  kiln_client base; /* first, so that each converts to the other */
  const kiln_url *url;
  const char *split_header;
  CURLM *multi;
  uv_timer_t timer;
  bool greeted; /* the server has spoken HTTP */
  SLIST_HEAD(, transfer) all, idle;
};

/* ---- Replies ---- */

static size_t on_body(char *data, size_t size, size_t count, void *user) {
  kiln_text *reply = &((transfer *)user)->call->reply;
  if (size * count > KILN_CLIENT_MAX_REPLY - reply->size) return 0;
  kiln_text_append(reply, data, size * count);
  return reply->failed ? 0 : size * count;
}

static size_t on_header(char *line, size_t size, size_t count, void *user) {
  const transfer *t = user;
  const size_t bytes = size * count, name = strlen(t->client->split_header);
  if (bytes > name && line[name] == ':' && !strncasecmp(line, t->client->split_header, name)) {
    char value[32];
    snprintf(value, sizeof value, "%.*s", (int)(bytes - name - 1), line + name + 1);
    t->call->split = strtoull(value, NULL, 10);
  }
  return bytes;
}

static kiln_status *outcome(transfer *t, CURLcode result) {
  if (result != CURLE_OK) {
    const bool reached = result != CURLE_COULDNT_CONNECT && result != CURLE_COULDNT_RESOLVE_HOST &&
                         result != CURLE_PEER_FAILED_VERIFICATION && result != CURLE_URL_MALFORMAT;
    return kiln_errorf(KILN_UNAVAILABLE, "%s%s", *t->error ? t->error : curl.easy_strerror(result),
                       reached && !t->client->greeted ? "; for a gRPC port, write grpc://" : "");
  }
  t->client->greeted = t->call->answered = true;
  long code = 0;
  curl.easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &code);
  if (code == 200) return NULL;
  return kiln_errorf(code == 404 ? KILN_NOT_FOUND : KILN_INVALID_ARGUMENT, "HTTP %ld", code);
}

static void advance(http_client *client, curl_socket_t socket, int events) {
  int count;
  curl.multi_socket_action(client->multi, socket, events, &count);
  for (CURLMsg *message; (message = curl.multi_info_read(client->multi, &count));) {
    transfer *t;
    curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &t);
    t->call->failure = outcome(t, message->data.result);
    curl.multi_remove_handle(client->multi, t->easy);
    SLIST_INSERT_HEAD(&client->idle, t, in_idle);
    t->call->done(t->call);
  }
}

/* ---- The loop ---- */

typedef struct watch {
  uv_poll_t poll; /* first, so that each converts to the other */
  curl_socket_t socket;
} watch;

static void on_ready(uv_poll_t *poll, int status, int events) {
  if (status < 0) events = UV_READABLE | UV_WRITABLE; /* so that libcurl meets the real error */
  advance(
      poll->data, ((watch *)poll)->socket,
      (events & UV_READABLE ? CURL_CSELECT_IN : 0) | (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void free_watch(uv_handle_t *poll) { free(poll); }

static int on_socket(CURL *easy, curl_socket_t socket, int what, void *user, void *assigned) {
  (void)easy;
  http_client *client = user;
  watch *w = assigned;
  if (what == CURL_POLL_REMOVE) {
    if (w) uv_close((uv_handle_t *)w, free_watch);
    return 0;
  }
  if (!w) {
    w = malloc(sizeof *w);
    if (!w || uv_poll_init_socket(client->timer.loop, &w->poll, socket)) {
      free(w);
      return -1;
    }
    w->poll.data = client;
    w->socket = socket;
    curl.multi_assign(client->multi, socket, w);
  }
  const int events =
      (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
  return uv_poll_start(&w->poll, events, on_ready) ? -1 : 0;
}

static void on_timer(uv_timer_t *timer) { advance(timer->data, CURL_SOCKET_TIMEOUT, 0); }

static int on_timeout_change(CURLM *multi, long ms, void *user) {
  (void)multi;
  uv_timer_t *timer = &((http_client *)user)->timer;
  return ms < 0 ? uv_timer_stop(timer) : uv_timer_start(timer, on_timer, (uint64_t)ms, 0);
}

/* ---- Requests ---- */

static transfer *take_transfer(http_client *client) {
  transfer *t = SLIST_FIRST(&client->idle);
  if (t) {
    SLIST_REMOVE_HEAD(&client->idle, in_idle);
    return t;
  }
  t = calloc(1, sizeof *t);
  if (!t || !(t->easy = curl.easy_init())) {
    free(t);
    return NULL;
  }
  t->client = client;
  SLIST_INSERT_HEAD(&client->all, t, in_all);
  curl.easy_setopt(t->easy, CURLOPT_PRIVATE, t);
  curl.easy_setopt(t->easy, CURLOPT_ERRORBUFFER, t->error);
  curl.easy_setopt(t->easy, CURLOPT_WRITEFUNCTION, on_body);
  curl.easy_setopt(t->easy, CURLOPT_WRITEDATA, t);
  curl.easy_setopt(t->easy, CURLOPT_HEADERFUNCTION, on_header);
  curl.easy_setopt(t->easy, CURLOPT_HEADERDATA, t);
  curl.easy_setopt(t->easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
  curl.easy_setopt(t->easy, CURLOPT_PROXY, ""); /* or it would be the proxy that is measured */
  curl.easy_setopt(t->easy, CURLOPT_NOSIGNAL, 1L);
  curl.easy_setopt(t->easy, CURLOPT_BUFFERSIZE, 1L << 16);
  return t;
}

static bool set_request(transfer *t, const kiln_client_request *request) {
  kiln_text address = {0};
  kiln_text_printf(&address, "%s%s", t->client->url->text, request->path);
  const bool set = !address.failed && !curl.easy_setopt(t->easy, CURLOPT_URL, address.data);
  kiln_text_free(&address);
  if (request->body.data) {
    curl.easy_setopt(t->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
    curl.easy_setopt(t->easy, CURLOPT_POSTFIELDS, request->body.data);
  } else {
    curl.easy_setopt(t->easy, CURLOPT_HTTPGET, 1L);
  }
  snprintf(t->split_line.text, sizeof t->split_line.text, "%s: %zu", t->client->split_header,
           request->split);
  /* A name without a value takes one of libcurl's own headers away. */
  t->headers[0] = (struct curl_slist){"Expect:", &t->headers[1]};
  t->headers[1] =
      request->split ? (struct curl_slist){"Content-Type: application/octet-stream", &t->headers[2]}
                     : (struct curl_slist){"Content-Type: application/json"};
  t->headers[2] = (struct curl_slist){t->split_line.text};
  curl.easy_setopt(t->easy, CURLOPT_HTTPHEADER, t->headers);
  return set;
}

static void send_call(kiln_client *base, kiln_client_call *call) {
  http_client *client = (http_client *)base;
  call->failure = NULL;
  call->answered = false;
  call->reply.size = call->split = 0;
  transfer *t = take_transfer(client);
  if (t) t->call = call;
  if (t && set_request(t, call->request) && !curl.multi_add_handle(client->multi, t->easy)) return;
  call->failure = kiln_out_of_memory();
  call->done(call);
}

static void free_client(uv_handle_t *timer) { free(timer->data); }

static void close_client(kiln_client *base) {
  http_client *client = (http_client *)base;
  for (transfer *t; (t = SLIST_FIRST(&client->all)); free(t)) {
    SLIST_REMOVE_HEAD(&client->all, in_all);
    curl.multi_remove_handle(client->multi, t->easy);
    curl.easy_cleanup(t->easy);
  }
  curl.multi_cleanup(client->multi);
  uv_close((uv_handle_t *)&client->timer, free_client);
}

kiln_status *kiln_http_client_open(uv_loop_t *loop, const kiln_url *url, const char *split_header,
                                   kiln_client **out) {
  KILN_TRY(load_curl());
  http_client *client = malloc(sizeof *client);
  if (!client) return kiln_out_of_memory();
  *client = (http_client){{send_call, close_client}, url, split_header};
  if (curl.global_init(CURL_GLOBAL_DEFAULT) || !(client->multi = curl.multi_init())) {
    free(client);
    return kiln_out_of_memory();
  }
  uv_timer_init(loop, &client->timer);
  client->timer.data = client;
  curl.multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
  curl.multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
  curl.multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, on_timeout_change);
  curl.multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
  curl.multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, 1L << 16); /* keeps the idle ones open */
  *out = &client->base;
  return NULL;
}
