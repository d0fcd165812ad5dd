/* The only C++ of the JSON code: simdjson finds the structure, <charconv> converts numbers. */
#define SIMDJSON_EXCEPTIONS 0
#include <simdjson.h>

#include <charconv>
#include <cmath>
#include <cstring>

extern "C" {
#include "formats/json_bridge.h"
}

namespace {

namespace ondemand = simdjson::ondemand;
using simdjson::error_code;

#define CHECK(call)                                  \
  do {                                               \
    if (error_code failed_ = (call)) return failed_; \
  } while (0)

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool starts_with(const char *text, std::string_view word) {
  return strncmp(text, word.data(), word.size()) == 0;
}

template <typename Real>
const char *scan_real(const char *begin, const char *end, Real *out) {
  const char *digits = begin + (*begin == '-');
  if (!is_digit(*digits)) {
    const bool nan = starts_with(begin, "NaN");
    if (!nan && !starts_with(digits, "Infinity")) return nullptr;
    *out = nan ? NAN : digits == begin ? INFINITY : -INFINITY;
    return digits + (nan ? 3 : 8);
  }
  const auto [next, error] = std::from_chars(begin, end, *out);
  if (error == std::errc::result_out_of_range) { /* too small rounds to zero; too large fails */
    *out = static_cast<Real>(strtod(begin, nullptr));
    if (std::isinf(*out)) return nullptr;
  }
  return next;
}

/* Reads a run of digits 8 bytes at a time, with no branch on its length. */
struct decimals {
  uint64_t open = UINT64_MAX; /* 0 once the run has ended */
  size_t length = 0;

  /* The value of the run's digits among these 8 bytes, as if zeros followed them. */
  [[gnu::always_inline]] int64_t take(const char *bytes) {
    constexpr uint64_t each = 0x0101010101010101;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    word ^= '0' * each;
    const uint64_t others = ((word + 0x76 * each) | word) & 0x80 * each;
    const uint64_t digits = (((others & -others) >> 7) - 1) & open;
    open = -(digits >> 63);
    length += (digits & each) * each >> 56;
    word &= digits;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    return static_cast<int64_t>((word * 10000 + (word >> 32)) & 0xFFFFFFFF);
  }
};

/* Clients print a float32 with a double's 17 digits, of which from_chars weighs every one. This
 * bounds a plain decimal from its first 16, and returns NULL unless both bounds round alike. */
const char *scan_plain_float(const char *at, float *out) {
  const bool negative = *at == '-';
  const char *const first = at += negative;
  int32_t whole = 0;
  for (; is_digit(*at) && at < first + 9; at++) whole = whole * 10 + (*at - '0');
  if (at == first || *at++ != '.') return nullptr;
  decimals run;
  int64_t fraction = run.take(at) * 100000000;
  fraction += run.take(at + 8);
  run.take(at + 16);
  at += run.length;
  const double value = whole + static_cast<double>(fraction) * 1e-16;
  const double doubt = 2e-16 + value * 1e-15;
  const auto low = static_cast<float>(value - doubt), high = static_cast<float>(value + doubt);
  if (low != high || is_digit(*at) || (*at | 0x20) == 'e') return nullptr;
  *out = low * static_cast<float>(1 - 2 * negative);
  return at;
}

template <typename Integer>
const char *scan_integer(const char *begin, const char *end, Integer *out) {
  const auto [next, error] = std::from_chars(begin, end, *out);
  return error == std::errc() ? next : nullptr;
}

template <typename Number>
char *print(char *out, Number value) {
  return std::to_chars(out, out + KILN_NUMBER_BYTES, value).ptr;
}

/* On-Demand checks only what is visited, so this visits everything. */
struct tree_builder {
  kiln_arena *arena;
  const char *at; /* the last value reached, for messages */

  error_code copy(std::string_view text, kiln_string *out) {
    char *data = static_cast<char *>(kiln_arena_try_alloc(arena, text.size() + 1, 1));
    if (!data) return simdjson::MEMALLOC;
    *out = {static_cast<char *>(memcpy(data, text.data(), text.size())), text.size()};
    return simdjson::SUCCESS;
  }

  error_code add_node(const kiln_json ***tail, kiln_json **out) {
    *out = static_cast<kiln_json *>(kiln_arena_try_alloc(arena, 1, sizeof(kiln_json)));
    if (!*out) return simdjson::MEMALLOC;
    **tail = *out;
    *tail = &(*out)->next;
    return simdjson::SUCCESS;
  }

  error_code read_object(ondemand::value value, kiln_json *node, int depth) {
    ondemand::object object;
    CHECK(value.get_object().get(object));
    const kiln_json **tail = &node->first;
    for (auto member : object) {
      std::string_view key;
      ondemand::value member_value;
      kiln_json *child;
      CHECK(member.unescaped_key().get(key));
      CHECK(member.value().get(member_value));
      CHECK(add_node(&tail, &child));
      CHECK(copy(key, &child->key));
      CHECK(read(member_value, child, depth + 1));
      node->count++;
    }
    return simdjson::SUCCESS;
  }

  error_code read_array(ondemand::value value, kiln_json *node, int depth) {
    ondemand::array array;
    CHECK(value.get_array().get(array));
    const kiln_json **tail = &node->first;
    for (auto element : array) {
      CHECK(element.error());
      ondemand::value item = element.value_unsafe();
      const std::string_view token = item.raw_json_token();
      at = token.data();
      node->count++;
      if (*at >= '-' && *at <= '9') continue; /* one range, so that signs cost no branch */
      if (*at == '"' || *at == '[' || *at == '{') {
        kiln_json *child;
        CHECK(add_node(&tail, &child));
        CHECK(read(item, child, depth + 1));
      } else {
        kiln_json unused;
        CHECK(read_bare(token, &unused));
      }
    }
    if (!node->first) node->text.size = static_cast<size_t>(strchr(at, ']') - node->text.data);
    return simdjson::SUCCESS;
  }

  static error_code read_bare(std::string_view token, kiln_json *node) {
    token = token.substr(0, token.find_first_of(" \t\r\n"));
    node->text = {token.data(), token.size()};
    node->kind = token == "null"                       ? KILN_JSON_NULL
                 : token == "true" || token == "false" ? KILN_JSON_BOOL
                                                       : KILN_JSON_NUMBER;
    double unused;
    if (node->kind == KILN_JSON_NUMBER &&
        scan_real(token.begin(), token.end(), &unused) != token.end())
      return simdjson::NUMBER_ERROR;
    return simdjson::SUCCESS;
  }

  error_code read(ondemand::value value, kiln_json *node, int depth) {
    std::string_view token = value.raw_json_token();
    node->text.data = at = token.data();
    if (depth > KILN_JSON_MAX_DEPTH) return simdjson::DEPTH_ERROR;
    switch (*at) {
      case '{':
        node->kind = KILN_JSON_OBJECT;
        return read_object(value, node, depth);
      case '[':
        node->kind = KILN_JSON_ARRAY;
        return read_array(value, node, depth);
      case '"':
        node->kind = KILN_JSON_STRING;
        CHECK(value.get_string().get(token));
        return copy(token, &node->text);
      default:
        return token.empty() ? simdjson::TAPE_ERROR : read_bare(token, node);
    }
  }
};

const char *describe(error_code error) {
  switch (error) {
    case simdjson::EMPTY:
    case simdjson::SCALAR_DOCUMENT_AS_VALUE:
      return "expected an object or an array";
    case simdjson::NUMBER_ERROR:
      return "expected a number, true, false, null, a string in double quotes, '[' or '{'";
    case simdjson::TAPE_ERROR:
      return "a comma, colon, bracket or double quote is missing or out of place";
    case simdjson::INCOMPLETE_ARRAY_OR_OBJECT:
      return "the text does not end with the bracket that closes it";
    case simdjson::TRAILING_CONTENT:
      return "more text follows the closing bracket";
    case simdjson::UTF8_ERROR:
      return "the text is not UTF-8";
    case simdjson::UNCLOSED_STRING:
      return "a string has no closing quote";
    case simdjson::UNESCAPED_CHARS:
      return "a string holds a line break or other control character that is not escaped";
    case simdjson::STRING_ERROR:
      return "a string holds a bad escape";
    default:
      return simdjson::error_message(error);
  }
}

kiln_status *syntax_error(error_code error, const char *source, const char *at) {
  if (error == simdjson::MEMALLOC) return kiln_out_of_memory();
  if (error == simdjson::DEPTH_ERROR)
    return kiln_invalid("the JSON is nested more than %d levels deep", KILN_JSON_MAX_DEPTH);
  if (!at) return kiln_invalid("malformed JSON: %s", describe(error));
  size_t line = 1, column = 1;
  for (; source < at; source++) {
    line += *source == '\n';
    column = *source == '\n' ? 1 : column + 1;
  }
  return kiln_invalid("malformed JSON near line %zu, column %zu: %s", line, column,
                      describe(error));
}

error_code parse(ondemand::parser &parser, simdjson::padded_string_view source,
                 tree_builder &builder, kiln_json *root) {
  ondemand::document document;
  ondemand::value value;
  CHECK(parser.iterate(source).get(document));
  CHECK(document.get_value().get(value));
  error_code error = builder.read(value, root, 1);
  const bool text_remains = document.is_alive() && !document.current_location().get(builder.at);
  if (text_remains && !error) return simdjson::TRAILING_CONTENT;
  if (!text_remains && error == simdjson::TAPE_ERROR) return simdjson::INCOMPLETE_ARRAY_OR_OBJECT;
  return error;
}

} /* namespace */

kiln_status *kiln_json_parse(kiln_arena *arena, kiln_text *source, const kiln_json **out) {
  *out = nullptr;
  auto *root = static_cast<kiln_json *>(kiln_arena_try_alloc(arena, 1, sizeof(kiln_json)));
  char *padding = kiln_text_reserve(source, simdjson::SIMDJSON_PADDING);
  if (!root || !padding) return kiln_out_of_memory();
  memset(padding, 0, simdjson::SIMDJSON_PADDING);
  const char *text = source->data + (starts_with(source->data, "\xEF\xBB\xBF") ? 3 : 0);
  const auto size = static_cast<size_t>(padding - text);

  /* A parser keeps buffers of several times its largest input, so only a small one is kept. */
  static thread_local ondemand::parser kept;
  ondemand::parser passing;
  tree_builder builder{arena, nullptr};
  const error_code error = parse(
      size <= 65536 ? kept : passing,
      simdjson::padded_string_view(text, size, size + simdjson::SIMDJSON_PADDING), builder, root);
  if (error) return syntax_error(error, text, builder.at);
  *out = root;
  return nullptr;
}

bool kiln_is_utf8(const char *data, size_t bytes) { return simdjson::validate_utf8(data, bytes); }

const char *kiln_scan_float(const char *begin, const char *end, float *out) {
  const char *next = scan_plain_float(begin, out);
  return next ? next : scan_real(begin, end, out);
}
const char *kiln_scan_double(const char *begin, const char *end, double *out) {
  return scan_real(begin, end, out);
}
const char *kiln_scan_int(const char *begin, const char *end, int64_t *out) {
  return scan_integer(begin, end, out);
}
const char *kiln_scan_uint(const char *begin, const char *end, uint64_t *out) {
  return scan_integer(begin, end, out);
}

char *kiln_print_float(char *out, float value) { return print(out, value); }
char *kiln_print_double(char *out, double value) { return print(out, value); }
char *kiln_print_int(char *out, int64_t value) { return print(out, value); }
char *kiln_print_uint(char *out, uint64_t value) { return print(out, value); }
