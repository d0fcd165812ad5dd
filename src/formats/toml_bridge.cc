#define TOML_HEADER_ONLY 0
#define TOML_SHARED_LIB 1
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

extern "C" {
#include "formats/toml.h"
}

/* Each dot of a key nests a table. toml++ bounds other nesting, but recurses freely over that. */
constexpr int MOST_DOTS = 1024;

kiln_status *kiln_toml_to_json(const char *source, kiln_text *json) {
  const std::string_view text(source);
  if (std::count(text.begin(), text.end(), '.') > MOST_DOTS)
    return kiln_errorf(KILN_INVALID_ARGUMENT, "it has more than %d dots", MOST_DOTS);
  try {
    const toml::table document = toml::parse(text);
    std::ostringstream out;
    out << toml::json_formatter(document, toml::format_flags::quote_dates_and_times |
                                              toml::format_flags::allow_unicode_strings);
    kiln_text_puts(json, out.str().c_str());
  } catch (const toml::parse_error &error) {
    return kiln_errorf(KILN_INVALID_ARGUMENT, "line %u: %s", error.source().begin.line,
                       error.what());
  } catch (const std::bad_alloc &) {
    return kiln_out_of_memory();
  }
  return json->failed ? kiln_out_of_memory() : nullptr;
}
