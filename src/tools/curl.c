#include "tools/curl.h"

#include <ctype.h>
#include <string.h>

#include "formats/json.h"
#include "serve/config/config_text.h"
#include "tools/table.h"

/* Longer tensors are spelled out by the shell: an image would not fit in a command's arguments. */
enum { MOST_LISTED_ELEMENTS = 16 };

/* Moves `text` into `out`, as one word for the shell. */
static void move_quoted(kiln_text *text, kiln_text *out) {
  kiln_text_puts(out, "'");
  for (size_t i = 0; i < text->size; i++) {
    if (text->data[i] == '\'')
      kiln_text_puts(out, "'\\''");
    else
      kiln_text_append(out, &text->data[i], 1);
  }
  kiln_text_puts(out, "'");
  out->failed |= text->failed;
  kiln_text_free(text);
}

/* Appends words that together are the request's body. Returns whether there are several. */
static bool append_body(const kiln_inputs *inputs, kiln_text *words) {
  bool several = false;
  kiln_json_writer json = {.text = kiln_arena_text(inputs->arena)};
  kiln_json_begin_object(&json, NULL);
  kiln_json_begin_array(&json, "inputs");
  for (size_t i = 0; i < inputs->count; i++) {
    const kiln_tensor *input = &inputs->tensors[i];
    const char *element = kiln_typical_element(input);
    size_t count = 1;
    for (int axis = 0; axis < input->rank; axis++) count *= (size_t)input->shape[axis];

    kiln_json_begin_object(&json, NULL);
    kiln_json_string(&json, "name", input->name);
    kiln_json_string(&json, "datatype", kiln_datatype_name(input->type));
    kiln_json_elements(&json, "shape", KILN_INT64, input->shape, (size_t)input->rank);
    kiln_json_begin_array(&json, "data");
    if (count <= MOST_LISTED_ELEMENTS) {
      for (size_t n = 0; n < count; n++) kiln_text_printf(json.text, "%s%s", n ? "," : "", element);
    } else {
      move_quoted(json.text, words);
      kiln_text_printf(words, " \"$(yes '%s' | head -n %zu | paste -sd, -)\" ", element, count);
      several = true;
    }
    kiln_json_end_array(&json);
    kiln_json_end_object(&json);
  }
  kiln_json_end_array(&json);
  kiln_json_end_object(&json);
  move_quoted(json.text, words);
  return several;
}

void kiln_curl_command(const kiln_inputs *inputs, const char *model_name, kiln_text *out) {
  kiln_text *body = kiln_arena_text(inputs->arena);
  const bool piped = append_body(inputs, body);
  out->failed |= body->failed;
  if (piped) kiln_text_printf(out, "printf %%s %s | ", kiln_text_string(body));
  kiln_text_puts(out, "curl -sS localhost:8000/v2/models/");
  for (const unsigned char *c = (const unsigned char *)model_name; *c; c++)
    kiln_text_printf(out, isalnum(*c) || strchr("-._", *c) ? "%c" : "%%%02X", *c);
  kiln_text_printf(out, "/infer -H 'Content-Type: application/json' -d %s",
                   piped ? "@-" : kiln_text_string(body));
}
