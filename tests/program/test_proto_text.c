#include <string.h>

#include "base/memory.h"
#include "formats/proto_text.h"
#include "serve/model_config.pb-c.h"
#include "support/expect.h"

typedef struct trip {
  kiln_arena *arena;
  kiln_string source;
  kiln_text printed;
} trip;

static kiln_status *parse_and_print(void *argument) {
  trip *t = argument;
  kiln_proto_text text;
  KILN_TRY(kiln_proto_text_parse(t->arena, t->source, &kiln__model_config__descriptor, &text));
  kiln_proto_text_print(&t->printed, text.message);
  return NULL;
}

/* Checks the printed form against `expected`, unless that is NULL. */
static kiln_status *round_trip(const char *source, size_t size, const char *expected) {
  trip t = {NULL, {source, size}};
  test_expect_ok(kiln_arena_create(&kiln_system_allocator, &t.arena));
  kiln_status *status = kiln_arena_guard(t.arena, parse_and_print, &t);
  kiln_arena_destroy(t.arena);
  if (!status && expected) assert_string_equal(kiln_text_string(&t.printed), expected);
  kiln_text_free(&t.printed);
  return status;
}

static const char *const spellings[][2] = {
    {"\xEF\xBB\xBF# only a comment\r\n", ""},
    {"max_batch_size : 0x10 ;", "max_batch_size: 16\n"},
    {"max_batch_size:010,name:'a'", "name: \"a\"\nmax_batch_size: 8\n"},
    {"max_batch_size: - 2147483648", "max_batch_size: -2147483648\n"},
    {"name: 'a\"' # between\r \"b#\"", "name: \"a\\\"b#\"\n"},
    {"name: '\\x41\\101\\n\\u00e9\\ud83d\\ude00\\U000020ac\\?'",
     "name: \"AA\\012\xC3\xA9\xF0\x9F\x98\x80\xE2\x82\xAC?\"\n"},
    {"input [{dims: [1, -1 ,3]}, <dims: 4 dims: [] dims: 5>] input: {}",
     "input { dims: [1, -1, 3] }\ninput { dims: [4, 5] }\ninput { }\n"},
    {"input { data_type: 11 optional: t is_shape_tensor: False allow_ragged_batch: 1 }",
     "input { data_type: TYPE_FP32 allow_ragged_batch: true optional: true }\n"},
    {"\xC2\xA0max_batch_size:\xC2\xA0 8", "max_batch_size: 8\n"},
    {"dynamic_batching { }", "dynamic_batching { }\n"},
    {"dynamic_batching { priority_levels: 18446744073709551615 }",
     "dynamic_batching { priority_levels: 18446744073709551615 }\n"},
    {"parameters: [{key: 'k' value: {string_value: 'v'}}]",
     "parameters { key: \"k\" value { string_value: \"v\" } }\n"},
    {"model_metrics{metric_control{histogram_options{buckets:[1,.5f,25e-2,-inf]}}}",
     "model_metrics { metric_control { histogram_options { buckets: [1, 0.5, 0.25, -inf] } } }\n"},
};

static void reads_every_spelling_and_its_own_print(void **state) {
  (void)state;
  for (size_t i = 0; i < KILN_COUNT(spellings); i++)
    for (int form = 0; form < 2; form++)
      test_expect_ok(round_trip(spellings[i][form], strlen(spellings[i][form]), spellings[i][1]));
}

static void names_the_line_the_field_and_the_cause(void **state) {
  (void)state;
  static const char *const faults[][2] = {
      {"input {\r\n dim: 1 }", "line 2, field input: unknown field 'dim'; write: dims: 1 }"},
      {"input { size: 1 }", "unknown field 'size'; the fields here are allow_ragged_batch, "},
      {"\n  max_batchsize: 8 # eight\r\n", "; write: max_batch_size: 8 # eight"},
      {"input { data_type: \"fp32\" }", "; write: input { data_type: TYPE_FP32 }"},
      {"input { data_type: INT8 }", "; write: input { data_type: TYPE_INT8 }"},
      {"input { optional: TRUE }", "; write: input { optional: true }"},
      {"input { dims: ['3'] }", "; write: input { dims: [3] }"},
      {"input { dims: [1 2] }", "; write: input { dims: [1 , 2] }"},
      {"input { name: in-1}", "; write: input { name: \"in-1\"}"},
      {"name: \xE2\x80\x9Cm\xE2\x80\x9D", "; write: name: \"m\""},
      {"max_batch_size=8", "; write: max_batch_size:8"},
      {"max_batch_size 8", "; write: max_batch_size : 8"},
      {"\ninput { dims: [1 2] }", "line 2, field input.dims: expected ',' or ']', but found '2'"},
      {"input { dims: [${N}] }", "field input.dims: the placeholder ${N} was never filled in"},
      {"name: \"a_${x}\"", "field name: the placeholder ${x}"},
      {"input { data_type: FP32 }", "expected one of TYPE_INVALID, TYPE_BOOL"},
      {"input { data_type: 99 }", "but found '99'"},
      {"input {\n\n", "'}' to close the block of line 1, but the file ends"},
      {"input { dims: 1\noutput {}", "'output' belongs at the top level, but the block of line 1"},
      {"input { // the photo\n}", "to start a comment, but found '/'; write: input { # the photo"},
      {"input { >", "'}' to close"},
      {"name: 'a'\nname: 'b'", "line 2, field name: line 1 has set this field too"},
      {"dynamic_batching {} sequence_batching {}", "a field that excludes this one"},
      {"name: \xE2\x80\x9Cm\xE2\x80\x9D", "a string in straight quotes, but found '\xE2\x80\x9C'"},
      {"name: \"a\nb\"", "line 1, field name: a string has no closing \""},
      {"name: 'C:\\models'", "'\\m' starts no valid escape"},
      {"name = 'a'", "expected ':', but found '='"},
      {"name: ['a']", "expected one value"},
      {"max_batch_size: 2147483648", "out of range for int32"},
      {"max_batch_size: 1.5", "expected a whole number, but found '1.5'"},
      {"max_batch_size: \"8\"", "expected a whole number, but found \"8\""},
      {"dynamic_batching { priority_levels: -1 }", "out of range for uint64"},
      {"}", "expected a field's name"},
  };
  for (size_t i = 0; i < KILN_COUNT(faults); i++)
    test_expect_message(round_trip(faults[i][0], strlen(faults[i][0]), NULL), faults[i][1]);
  test_expect_message(round_trip("\xFF\xFEn\0a\0", 6, NULL), "UTF-16");
}

static void bounds_depth(void **state) {
  (void)state;
  kiln_text text = {0};
  kiln_text_puts(&text, "optimization { cuda { graph_spec {");
  for (int i = 0; i < 1000; i++) kiln_text_puts(&text, " graph_lower_bound {");
  test_expect_message(round_trip(text.data, text.size, NULL), "nested more than 32 deep");
  kiln_text_free(&text);
}

static void a_cut_file_parses_or_gets_a_line(void **state) {
  (void)state;
  for (size_t i = 0; i < KILN_COUNT(spellings); i++) {
    for (size_t size = 0; size < strlen(spellings[i][0]); size++) {
      kiln_status *status = round_trip(spellings[i][0], size, NULL);
      if (status) test_expect_message(status, "line ");
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_every_spelling_and_its_own_print),
      cmocka_unit_test(names_the_line_the_field_and_the_cause),
      cmocka_unit_test(bounds_depth),
      cmocka_unit_test(a_cut_file_parses_or_gets_a_line),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
