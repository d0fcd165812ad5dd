#include <string.h>

#include "base/memory.h"
#include "formats/base64.h"
#include "formats/proto_json.h"
#include "formats/proto_text.h"
#include "serve/model_config.pb-c.h"
#include "support/expect.h"

typedef struct trip {
  kiln_arena *arena;
  kiln_text source, printed;
} trip;

static kiln_status *read_and_print(void *argument) {
  trip *t = argument;
  const kiln_json *json;
  ProtobufCMessage *config = kiln_proto_new(t->arena, &kiln__model_config__descriptor);
  KILN_TRY(kiln_json_parse(t->arena, &t->source, &json));
  KILN_TRY(kiln_proto_json_read(t->arena, json, config));
  kiln_proto_text_print(&t->printed, config);
  return NULL;
}

/* Reads a config in which ' stands for ", and checks its text form if that succeeds. */
static kiln_status *read_config(const char *source, const char *expected) {
  trip t = {0};
  for (; *source; source++) kiln_text_append(&t.source, *source == '\'' ? "\"" : source, 1);
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &t.arena));
  kiln_status *status = kiln_arena_guard(t.arena, read_and_print, &t);
  if (!status) assert_string_equal(kiln_text_string(&t.printed), expected);
  kiln_arena_destroy(t.arena);
  kiln_text_free(&t.source);
  kiln_text_free(&t.printed);
  return status;
}

static void every_spelling_is_read(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"{'name': null, 'input': []}", ""},
      {"{'maxBatchSize': '8'}", "max_batch_size: 8\n"},
      {"{'input': [{'data_type': 11, 'dims': [-1, 3], 'optional': true}]}",
       "input { data_type: TYPE_FP32 dims: [-1, 3] optional: true }\n"},
      {"{'output': [{'dataType': 'TYPE_BOOL', 'dims': ['9007199254740993']}]}",
       "output { data_type: TYPE_BOOL dims: [9007199254740993] }\n"},
      {"{'dynamic_batching': {'priority_queue_policy': {'2': {'max_queue_size': 1}}}}",
       "dynamic_batching { priority_queue_policy { key: 2 value { max_queue_size: 1 } } }\n"},
  };
  for (size_t i = 0; i < KILN_COUNT(cases); i++)
    test_expect_ok(read_config(cases[i][0], cases[i][1]));
}

static void faults_are_named(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"[]", "expected an object, not an array"},
      {"{'input': [{'dim': [1]}]}", "input: Input has no field 'dim'"},
      {"{'max_batch_size': 4294967296}", "int32 cannot hold"},
      {"{'max_batch_size': '1,2'}", "expected a number, not a string"},
      {"{'max_batch_size': [1, 2]}", "expected a number, not an array"},
      {"{'input': [1]}", "expected an array of objects"},
      {"{'input': [{'dims': [1, [2, 3]]}]}", "mixes"},
      {"{'input': [{'data_type': 'FP32'}]}", "'FP32' is no DataType"},
      {"{'name': 'a\\u0000b'}", "NUL"},
      {"{'dynamic_batching': {}, 'sequence_batching': {}}", "cannot go with 'dynamic_batching'"},
  };
  for (size_t i = 0; i < KILN_COUNT(cases); i++)
    test_expect_message(read_config(cases[i][0], "an error"), cases[i][1]);
}

static kiln_status *decode(const char *text, const char *expected) {
  kiln_arena *arena;
  kiln_string bytes;
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &arena));
  kiln_status *status = kiln_base64_decode(arena, (kiln_string){text, strlen(text)}, &bytes);
  if (!status) {
    assert_int_equal(bytes.size, strlen(expected));
    assert_memory_equal(bytes.data, expected, bytes.size);
  }
  kiln_arena_destroy(arena);
  return status;
}

static void base64_in_both_alphabets_with_or_without_padding(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"", ""},
      {"Zg==", "f"},
      {"Zm8", "fo"},
      {"Zm9v\r\nYmFy\n", "foobar"},
      {"+/8=", "\xfb\xff"},
      {"-_8", "\xfb\xff"},
  };
  for (size_t i = 0; i < KILN_COUNT(cases); i++) test_expect_ok(decode(cases[i][0], cases[i][1]));
  test_expect_message(decode("Zm9vY", ""), "cut short");
  test_expect_message(decode("Zg==Zg==", ""), "offset 4");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_spelling_is_read),
      cmocka_unit_test(faults_are_named),
      cmocka_unit_test(base64_in_both_alphabets_with_or_without_padding),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
