/* Finds and parses a config of AMD's. */
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "formats/plain_text.h"
#include "formats/proto_json.h"
#include "formats/toml.h"
#include "serve/config/amd/amd.h"
#include "serve/config/backend.h"

enum { LARGEST_CONFIG = 1 << 20 };

static bool succeeds(kiln_status *status) {
  kiln_status_free(status);
  return !status;
}

static bool mentions(kiln_string source, const char *word) {
  return source.size && memmem(source.data, source.size, word, strlen(word));
}

/* Either kind of file may have any name, and other programs keep files of both kinds. */
static bool is_amds(const kiln_config *config, const char *name, kiln_string source) {
  if (!strcmp(name, "config.toml")) return true;
  kiln_proto_text unused;
  return mentions(source, "inputs") && mentions(source, "datatype") &&
         !succeeds(kiln_proto_text_parse(config->arena, source, &kiln__model_config__descriptor,
                                         &unused));
}

/* Takes the file with this suffix, if there is one. */
static kiln_status *take_file(kiln_config *config, const char *suffix, bool *found) {
  char **names;
  size_t count;
  KILN_TRY(kiln_folder_list(config->arena, config->folder, &names, &count));
  for (size_t i = 0; i < count; i++)
    if (!strcmp(names[i], kiln_arena_printf(config->arena, "config%s", suffix))) {
      names[0] = names[i];
      count = 1;
    }
  for (size_t i = 0; i < count; i++) {
    if (*names[i] == '.' || !kiln_has_suffix(names[i], suffix)) continue;
    kiln_string source;
    kiln_status *status = kiln_config_read_bounded(config, names[i], LARGEST_CONFIG, &source);
    if (status && !strcmp(names[i], "config.toml")) return status;
    if (!succeeds(status) || !is_amds(config, names[i], source)) continue;
    if (*found)
      return kiln_invalid("'%s' and '%s' are both configs; remove one", config->origin, names[i]);
    config->origin = names[i];
    config->source = source;
    *found = true;
  }
  return NULL;
}

/* AMD's server passes over the keys that it does not know, so files have them. */
static const kiln_json *known_part(const kiln_config *config, const kiln_json *value,
                                   const ProtobufCMessageDescriptor *type) {
  kiln_json *copy = kiln_arena_copy(config->arena, value, sizeof *value);
  const kiln_json **last = &copy->first;
  for (const kiln_json *child = value->first; child; child = child->next) {
    const ProtobufCMessageDescriptor *inner = type;
    if (value->kind == KILN_JSON_OBJECT) {
      const kiln_proto_field *field =
          type ? protobuf_c_message_descriptor_get_field_by_name(type, child->key.data) : NULL;
      if (!field || kiln_proto_is_map(field)) {
        if (!strchr(config->name, KILN_STAGE_SEPARATOR))
          kiln_log(config->log, KILN_LOG_WARNING, "model '%s': %s: '%.60s' has no effect",
                   config->name, config->origin, child->key.data);
        continue;
      }
      inner = field->type == PROTOBUF_C_TYPE_MESSAGE ? field->descriptor : NULL;
    }
    *last = known_part(config, child, inner);
    last = &((kiln_json *)*last)->next;
  }
  *last = NULL;
  return copy;
}

static kiln_status *parse_toml(const kiln_config *config, const Amd__Model **out) {
  kiln_arena *arena = config->arena;
  const char *source;
  const kiln_json *document;
  kiln_text *json = kiln_arena_text(arena);
  KILN_TRY(kiln_plain_text(arena, config->source, &source));
  KILN_TRY(kiln_toml_to_json(source, json));
  KILN_TRY(kiln_json_parse(arena, json, &document));
  Amd__Model *model = kiln_proto_new(arena, &amd__model__descriptor);
  *out = model;
  return kiln_proto_json_read(arena, known_part(config, document, &amd__model__descriptor),
                              &model->base);
}

static kiln_status *parse_pbtxt(const kiln_config *config, const Amd__Model **out) {
  kiln_proto_text text;
  KILN_TRY(kiln_proto_text_parse(config->arena, config->source, &amd__model__descriptor, &text));
  *out = text.message;
  if ((*out)->n_parameters)
    kiln_log(config->log, KILN_LOG_WARNING, "model '%s': %s: 'parameters' has no effect",
             config->name, config->origin);
  return NULL;
}

static kiln_status *read_here(kiln_config *config, bool goes_first, const Amd__Model **out) {
  if (config->origin && !goes_first && !is_amds(config, config->origin, config->source))
    return NULL;
  bool found = false;
  KILN_TRY(take_file(config, ".toml", &found));
  const bool is_toml = found;
  if (!found && (!config->origin || is_amds(config, config->origin, config->source)))
    KILN_TRY(take_file(config, ".pbtxt", &found));
  if (found)
    KILN_TRY_IN(is_toml ? parse_toml(config, out) : parse_pbtxt(config, out), "%s", config->origin);
  return NULL;
}

kiln_status *kiln_amd_config_read(kiln_config *config, bool goes_first, const Amd__Model **out) {
  *out = NULL;
  KILN_TRY(read_here(config, goes_first, out));
  if (config->origin) return NULL;
  /* KServe may unpack a model into NAME/NAME/. */
  kiln_config lower = *config;
  lower.folder = kiln_arena_printf(config->arena, "%s/%.*s", config->folder,
                                   (int)strcspn(config->name, "/"), config->name);
  if (kiln_file_kind_of(lower.folder) != KILN_FILE_FOLDER) return NULL;
  KILN_TRY(read_here(&lower, goes_first, out));
  if (*out) *config = lower;
  return NULL;
}
