/* The only C++ of the JSON code: simdjson finds the structure, <charconv> converts numbers. */
#define SIMDJSON_EXCEPTIONS 0
#define NDEBUG /* or simdjson checks its own state at every element */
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
  return scan_real(begin, end, out);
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
