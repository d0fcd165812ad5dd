#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "formats/json.h"
#include "support/expect.h"

typedef struct document {
  kiln_arena *arena;
  kiln_text source;
  const kiln_json *root;
} document;

static kiln_status *parse(document *d, const char *text, size_t size) {
  *d = (document){0};
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &d->arena));
  kiln_text_append(&d->source, text, size);
  return kiln_json_parse(d->arena, &d->source, &d->root);
}

static void discard(document *d) {
  kiln_arena_destroy(d->arena);
  kiln_text_free(&d->source);
}

static const char sample[] =
    "\xEF\xBB\xBF { \"n\\u0061me\": \"\\ud83d\\ude00\\n\", \"none\": null, \"on\": true,\r\n"
    "  \"grid\": [[1, -2.5e1 ], [NaN,-Infinity]], \"list\": [{\"k\": 7}, {}], \"empty\": [ ] }";

static void reads_a_document(void **state) {
  (void)state;
  document d;
  test_expect_ok(parse(&d, sample, strlen(sample)));
  assert_string_equal(kiln_json_member(d.root, "name")->text.data, "\xF0\x9F\x98\x80\n");
  assert_null(kiln_json_member(d.root, "none"));
  assert_int_equal(kiln_json_member(d.root, "on")->kind, KILN_JSON_BOOL);
  assert_int_equal(kiln_json_element_count(kiln_json_member(d.root, "empty")), 0);

  const kiln_json *grid = kiln_json_member(d.root, "grid");
  float values[4];
  assert_int_equal(kiln_json_element_count(grid), 4);
  test_expect_ok(kiln_json_read(grid, KILN_FLOAT32, values));
  assert_true(values[0] == 1 && values[1] == -25 && isnan(values[2]) && values[3] == -INFINITY);
  int16_t k;
  const kiln_json *first = kiln_json_member(d.root, "list")->first;
  test_expect_ok(kiln_json_read(kiln_json_member(first, "k"), KILN_INT16, &k));
  assert_int_equal(k, 7);
  discard(&d);
}

static void refuses_every_truncation(void **state) {
  (void)state;
  for (size_t size = 0; size < strlen(sample); size++) {
    document d;
    test_expect_message(parse(&d, sample, size), "malformed JSON");
    discard(&d);
  }
}

static void refuses_malformed_text(void **state) {
  (void)state;
  static const char *const texts[] = {
      "{\"a\":1,}", "[1,]",      "[,1]",     "[1 2]",      "{\"a\" 1}",         "{\"a\":}",
      "{a:1}",      "[tru]",     "[1]]",     "[[1]",       "{\"a\":{}",         "[1}",
      "[{]}",       "[\"\\x\"]", "[\"\n\"]", "{\"a\":1x}", "{\"a\":[\"b\":1]}", "7",
      "[]x",        "{} {}",     "[nan]",    "[+1]",       "{\"a\":[1,2}]}",    "{\"a\":-}",
  };
  for (size_t i = 0; i < KILN_COUNT(texts); i++) {
    document d;
    kiln_status *status = parse(&d, texts[i], strlen(texts[i]));
    if (!status) test_fail("%s was accepted", texts[i]);
    test_expect_message(status, "malformed JSON");
    discard(&d);
  }
}

static void read_all_arrays(const kiln_json *node) {
  double values[sizeof sample];
  if (node->kind == KILN_JSON_ARRAY) {
    assert_in_range(kiln_json_element_count(node), 0, KILN_COUNT(values));
    kiln_status_free(kiln_json_read(node, KILN_FLOAT64, values));
  }
  for (const kiln_json *child = node->first; child; child = child->next) read_all_arrays(child);
}

/* For the sanitizers: whatever one mistyped character makes of it, nothing is read out of bounds.
 */
static void survives_any_one_typo(void **state) {
  (void)state;
  size_t refused = 0, tried = 0;
  for (size_t at = 0; at < strlen(sample); at++) {
    for (const char *typo = "[]{},:\"\\ 1-"; *typo; typo++, tried++) {
      char text[sizeof sample];
      memcpy(text, sample, sizeof sample);
      text[at] = *typo;
      document d;
      kiln_status *status = parse(&d, text, strlen(sample));
      if (!status) read_all_arrays(d.root);
      refused += status != NULL;
      kiln_status_free(status);
      discard(&d);
    }
  }
  assert_in_range(refused, tried / 2, tried - 1);
}

/* Half of them lie at or next to the midpoint of two floats, where every digit counts. */
static void rounds_decimals_as_strtof_does(void **state) {
  (void)state;
  enum { COUNT = 200000 };
  static float expected[COUNT], read[COUNT];
  unsigned short seed[3] = {1, 2, 3};
  kiln_text text = {0};
  for (size_t i = 0; i < COUNT; i++) {
    const float near = (float)((erand48(seed) - 0.5) * pow(10, erand48(seed) * 24 - 12));
    const double value = i % 2 ? near : ((double)near + nextafterf(near, 0)) / 2;
    const size_t start = text.size + 1;
    kiln_text_printf(&text, i % 7 ? "%c%*s%.*f" : "%c%*s%.*e", i ? ',' : '[', (int)(i % 3), "",
                     (int)(nrand48(seed) % 40), value);
    expected[i] = strtof(text.data + start, NULL);
  }
  kiln_text_puts(&text, "]");
  document d;
  test_expect_ok(parse(&d, text.data, text.size));
  test_expect_ok(kiln_json_read(d.root, KILN_FLOAT32, read));
  assert_memory_equal(read, expected, sizeof read);
  discard(&d);
  kiln_text_free(&text);
}

static void writes_valid_json_from_any_bytes(void **state) {
  (void)state;
  kiln_text text = {0};
  kiln_json_writer json = {&text};
  kiln_json_begin_object(&json, NULL);
  kiln_json_string(&json, "a\"\\", "\t\n\xC3\xA9\xC3(\xED\xA0\x80\xF0\x9F");
  kiln_json_begin_array(&json, "b");
  kiln_json_double(&json, NULL, NAN);
  kiln_json_double(&json, NULL, -0.0);
  kiln_json_double(&json, NULL, 1e300);
  kiln_json_uint(&json, NULL, UINT64_MAX);
  kiln_json_int(&json, NULL, INT64_MIN);
  kiln_json_bool(&json, NULL, false);
  kiln_json_end_array(&json);
  kiln_json_elements(&json, "c", KILN_BFLOAT16, (uint16_t[]){0x3FC0, 0xFF80}, 2);
  kiln_json_end_object(&json);
  assert_string_equal(
      text.data,
      "{\"a\\\"\\\\\":\"\\u0009\\n\xC3\xA9\\ufffd(\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\","
      "\"b\":[null,-0.0,1e+300,18446744073709551615,-9223372036854775808,false],"
      "\"c\":[1.5,-Infinity]}");
  kiln_text_free(&text);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_a_document),
      cmocka_unit_test(refuses_every_truncation),
      cmocka_unit_test(refuses_malformed_text),
      cmocka_unit_test(survives_any_one_typo),
      cmocka_unit_test(rounds_decimals_as_strtof_does),
      cmocka_unit_test(writes_valid_json_from_any_bytes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
