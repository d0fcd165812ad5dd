#include "tools/dashboard/page.h"

#include <inttypes.h>
#include <uv.h>

#include "base/file.h"
#include "formats/plain_text.h"

static const unsigned char style[] = {
#include "dashboard/style.inc"
};
static const unsigned char report_script[] = {
#include "dashboard/report.inc"
};
static const unsigned char dashboard_script[] = {
#include "dashboard/dashboard.inc"
};

/* Only the style and script that carry the nonce count, and no string can be turned into markup. */
#define POLICY                                                                       \
  "default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; img-src data:; " \
  "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

typedef struct nonce {
  char text[33];
} nonce;

static kiln_status *draw_nonce(nonce *out) {
  uint64_t bits[2];
  const int error = uv_random(NULL, NULL, bits, sizeof bits, 0, NULL);
  if (error) return kiln_errorf(KILN_INTERNAL, "no random numbers: %s", uv_strerror(error));
  snprintf(out->text, sizeof out->text, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
  return NULL;
}

static void begin_page(kiln_text *out) {
  kiln_text_puts(out,
                 "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
                 "<meta name=viewport content='width=device-width'>\n<title>Kiln</title>\n");
}

static kiln_status *end_page(kiln_text *out, const nonce *n, const void *script, size_t bytes) {
  kiln_text_printf(out, "<link rel=icon href=data:,>\n<style nonce=%s>\n", n->text);
  kiln_text_append(out, style, sizeof style);
  kiln_text_printf(out,
                   "</style>\n<body>\n<noscript>This page needs JavaScript.</noscript>\n"
                   "<script type=module nonce=%s>\n",
                   n->text);
  kiln_text_append(out, script, bytes);
  kiln_text_puts(out, "</script>\n");
  return out->failed ? kiln_out_of_memory() : NULL;
}

kiln_status *kiln_page_write_dashboard(kiln_text *out, kiln_text *policy) {
  nonce n;
  KILN_TRY(draw_nonce(&n));
  kiln_text_printf(policy, POLICY "; connect-src 'self'; frame-ancestors 'none'", n.text, n.text);
  if (policy->failed) return kiln_out_of_memory();
  begin_page(out);
  return end_page(out, &n, dashboard_script, sizeof dashboard_script);
}

/* In JSON a '<' can only be in a string. Without any, nothing can end or comment out the element.
 */
static void embed_profile(const kiln_profile *profile, kiln_text *out) {
  kiln_text *json = kiln_arena_text(profile->trial->arena);
  kiln_profile_write_json(profile, &(kiln_json_writer){json});
  out->failed |= json->failed;
  kiln_text_puts(out, "<script type=application/json id=profile>");
  for (size_t i = 0; i < json->size; i++) {
    if (json->data[i] == '<')
      kiln_text_puts(out, "\\u003c");
    else
      kiln_text_append(out, &json->data[i], 1);
  }
  kiln_text_puts(out, "</script>\n");
}

kiln_status *kiln_page_save_report(const kiln_profile *profile, const char *path) {
  nonce n;
  KILN_TRY(draw_nonce(&n));
  kiln_text *out = kiln_arena_text(profile->trial->arena);
  begin_page(out);
  kiln_text_printf(out, "<meta http-equiv=Content-Security-Policy content=\"" POLICY "\">\n",
                   n.text, n.text);
  embed_profile(profile, out);
  KILN_TRY(end_page(out, &n, report_script, sizeof report_script));
  return kiln_file_write(path, out->data, out->size);
}
