/* Who may make which of the dashboard's calls, and where each runs. */
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "formats/plain_text.h"
#include "tools/dashboard/dashboard.h"
#include "tools/dashboard/page.h"

enum { HTTP_OK = 200, HTTP_METHOD_NOT_ALLOWED = 405 };

static void finish(kiln_exchange *exchange, kiln_status *status) {
  if (status)
    kiln_http_fail(exchange, 0, status);
  else
    kiln_http_reply(exchange, HTTP_OK);
}

/* ---- The page ---- */

static kiln_status *write_page(void *argument) {
  kiln_exchange *exchange = argument;
  kiln_text *policy = kiln_arena_text(exchange->arena);
  KILN_TRY(kiln_page_write_dashboard(&exchange->reply, policy));
  exchange->content_type = "text/html; charset=utf-8";
  exchange->security_policy = kiln_text_string(policy);
  return NULL;
}

static void get_page(void *dashboard, kiln_exchange *exchange) {
  (void)dashboard;
  finish(exchange, kiln_arena_guard(exchange->arena, write_page, exchange));
}

/* ---- The calls ---- */

typedef struct call {
  kiln_dashboard_call *answer;
  const kiln_dashboard *dashboard;
  kiln_exchange *exchange;
  kiln_arena *arena;
} call;

static kiln_status *write_reply(void *argument) {
  const call *c = argument;
  const kiln_json *body = NULL;
  if (c->exchange->body.size) KILN_TRY(kiln_json_parse(c->arena, &c->exchange->body, &body));
  return c->answer(c->dashboard, c->arena, body, &(kiln_json_writer){&c->exchange->reply});
}

/* With an arena of its own, so that what it holds is freed on this thread and not on the loop. */
static kiln_status *make_call(call c) {
  KILN_TRY(kiln_arena_create(&kiln_system_allocator, &c.arena));
  kiln_status *status = kiln_arena_guard(c.arena, write_reply, &c);
  kiln_arena_destroy(c.arena);
  return status;
}

static void answer_status(void *dashboard, kiln_exchange *exchange) {
  finish(exchange, make_call((call){kiln_dashboard_status, dashboard, exchange}));
}

/* Off the loop, since the work grows with the number of models. */
static void get_status(void *dashboard, kiln_exchange *exchange) {
  kiln_http_continue(exchange, KILN_LOOP_SMALL_BYTES + 1, answer_status, dashboard);
}

static void post_inputs(void *dashboard, kiln_exchange *exchange) {
  finish(exchange, make_call((call){kiln_dashboard_inputs, dashboard, exchange}));
}

/* ---- Profiles ---- */

bool kiln_is_loopback(const char *host) {
  const size_t size = strcspn(host, ":");
  return !strncmp(host, "[::1]", 5) || (size == 9 && !strncasecmp(host, "localhost", size)) ||
         (!strncmp(host, "127.", 4) && strspn(host, "0123456789.") == size);
}

/* A browser sends JSON to another site only with that site's leave, which Kiln never gives. A site
 * can still point its own name at 127.0.0.1, but then that name is in the Host header. */
static kiln_status *check_profiler(const kiln_dashboard *dashboard, kiln_exchange *exchange) {
  static const char json[] = "application/json";
  const char *type = kiln_http_header(exchange, "Content-Type");
  if (!type || strncasecmp(type, json, sizeof json - 1) != 0)
    return kiln_errorf(KILN_PERMISSION_DENIED, "/ui/explain needs Content-Type: %s", json);
  const char *host = kiln_http_header(exchange, "Host");
  if (dashboard->allows_profiling || (dashboard->is_local && host && kiln_is_loopback(host)))
    return NULL;
  return kiln_errorf(KILN_PERMISSION_DENIED,
                     "profiles are only for clients at localhost of a server that listens nowhere "
                     "else; start it with --allow-client-profiling=true");
}

static void answer_explain(void *user, kiln_exchange *exchange) {
  kiln_dashboard *dashboard = user;
  kiln_status *status = make_call((call){kiln_dashboard_explain, dashboard, exchange});
  dashboard->is_profiling = false;
  finish(exchange, status);
}

static void post_explain(void *user, kiln_exchange *exchange) {
  kiln_dashboard *dashboard = user;
  kiln_status *status = check_profiler(dashboard, exchange);
  if (!status && atomic_exchange(&dashboard->is_profiling, true))
    status = kiln_errorf(KILN_UNAVAILABLE, "another profile is being taken; try again");
  if (status)
    kiln_http_fail(exchange, 0, status);
  else
    kiln_http_continue(exchange, KILN_LOOP_BLOCKS, answer_explain, dashboard);
}

/* ---- Routes ---- */

static const struct {
  const char *path, *method;
  kiln_http_step *answer;
} routes[] = {
    {"/ui", "GET", get_page},
    {"/ui/", "GET", get_page},
    {"/ui/status", "GET", get_status},
    {"/ui/inputs", "POST", post_inputs},
    {"/ui/explain", "POST", post_explain},
};

bool kiln_dashboard_handle(kiln_dashboard *dashboard, kiln_exchange *exchange) {
  if (strncmp(exchange->path, "/ui", 3) != 0) return false;
  const char *method = strcmp(exchange->method, "HEAD") != 0 ? exchange->method : "GET";
  for (size_t i = 0; i < KILN_COUNT(routes); i++) {
    if (strcmp(exchange->path, routes[i].path) != 0) continue;
    if (!strcmp(method, routes[i].method)) {
      routes[i].answer(dashboard, exchange);
    } else {
      exchange->allow = routes[i].method;
      kiln_http_fail(exchange, HTTP_METHOD_NOT_ALLOWED,
                     kiln_invalid("%s takes %s", routes[i].path, routes[i].method));
    }
    return true;
  }
  return false;
}
