#include "serve/config/config.h"

#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "formats/plain_text.h"
#include "formats/proto_json.h"
#include "serve/config/settings.h"

enum { LARGEST_FILE = 64 << 20, LARGEST_CONFIG = 1 << 20 };

const Kiln__Ensemble *kiln_config_ensemble(const Kiln__ModelConfig *config) {
  return config->scheduler_case == KILN__MODEL_CONFIG__SCHEDULER_ENSEMBLE_SCHEDULING
             ? config->ensemble_scheduling
             : NULL;
}

kiln_status *kiln_config_locate(const kiln_config *config, const void *part, kiln_status *status) {
  const int line = config->from_amd ? 0 : kiln_proto_text_line(&config->text, part);
  if (line) status = kiln_status_wrap(status, "line %d", line);
  return kiln_status_wrap(status, "%s", config->origin ? config->origin : "config.pbtxt");
}

kiln_status *kiln_config_error(const kiln_config *config, const void *part, const char *format,
                               ...) {
  kiln_text message = {0};
  va_list arguments;
  va_start(arguments, format);
  kiln_text_vprintf(&message, format, arguments);
  va_end(arguments);
  kiln_status *status = kiln_invalid("%s", kiln_text_string(&message));
  kiln_text_free(&message);
  return kiln_config_locate(config, part, status);
}

bool kiln_path_stays_inside(const char *path) {
  for (const char *part = path; *part; part += strspn(part, "/")) {
    const size_t size = strcspn(part, "/");
    if (!size || (size == 2 && !strncmp(part, "..", 2))) return false;
    part += size;
  }
  return true;
}

static void release_buffer(void *buffer) { kiln_buffer_release(buffer); }

kiln_status *kiln_config_read_bounded(const kiln_config *config, const char *name, size_t limit,
                                      kiln_string *out) {
  if (!kiln_path_stays_inside(name))
    return kiln_invalid("\"%s\" leads out of the model's folder", name);
  const char *path = kiln_arena_printf(config->arena, "%s/%s", config->folder, name);
  struct stat info;
  if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && (size_t)info.st_size > limit)
    return kiln_invalid("'%s' is larger than %zu MiB", path, limit >> 20);
  kiln_buffer *buffer;
  KILN_TRY(kiln_file_read(&kiln_system_allocator, path, 0, KILN_TO_END, &buffer));
  kiln_arena_defer(config->arena, release_buffer, buffer);
  *out = (kiln_string){kiln_buffer_data(buffer), kiln_buffer_size(buffer)};
  return NULL;
}

kiln_status *kiln_config_read_file(const kiln_config *config, const char *name, kiln_string *out) {
  return kiln_config_read_bounded(config, name, LARGEST_FILE, out);
}

kiln_status *kiln_config_use_file(kiln_config *config, const char *variant) {
  const char *names[] = {
      variant ? kiln_arena_printf(config->arena, "configs/%s.pbtxt", variant) : NULL,
      "config.pbtxt"};
  for (size_t i = !variant; i < KILN_COUNT(names); i++) {
    if (!kiln_file_kind_of(kiln_arena_printf(config->arena, "%s/%s", config->folder, names[i])))
      continue;
    config->origin = names[i];
    return kiln_config_read_bounded(config, names[i], LARGEST_CONFIG, &config->source);
  }
  return NULL;
}

void kiln_config_use_json(kiln_config *config, const char *json) {
  config->origin = "the 'config' parameter";
  config->source = (kiln_string){json, strlen(json)};
  config->is_json = true;
}

static kiln_status *parse_json(kiln_config *config) {
  kiln_arena *arena = config->arena;
  if (config->source.size > LARGEST_CONFIG) return kiln_invalid("it is larger than 1 MiB");
  kiln_text *source = kiln_arena_text(arena);
  kiln_text_append(source, config->source.data, config->source.size);
  const kiln_json *object;
  KILN_TRY(kiln_json_parse(arena, source, &object));
  config->text =
      (kiln_proto_text){kiln_proto_new(arena, &kiln__model_config__descriptor), {.arena = arena}};
  return kiln_proto_json_read(arena, object, config->text.message);
}

kiln_status *kiln_config_parse(kiln_config *config, bool warn) {
  if (!config->origin) config->source = (kiln_string){"", 0};
  KILN_TRY_IN(config->is_json
                  ? parse_json(config)
                  : kiln_proto_text_parse(config->arena, config->source,
                                          &kiln__model_config__descriptor, &config->text),
              "%s", config->origin);
  config->written = config->text.message;
  return kiln_settings_apply(config, warn ? config->log : NULL);
}

kiln_status *kiln_config_copy(const kiln_config *config, kiln_arena *arena, kiln_config *out) {
  *out = *config;
  out->arena = arena;
  out->folder = kiln_arena_printf(arena, "%s", config->folder);
  out->origin = config->origin ? kiln_arena_printf(arena, "%s", config->origin) : NULL;
  out->source.data = kiln_arena_copy(arena, config->source.data, config->source.size);
  return kiln_config_parse(out, false);
}
