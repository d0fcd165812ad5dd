#include "runtime/engines.h"

#include <stdio.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/log.h"
#include "runtime/foreign.h"

typedef struct choice {
  kiln_context *context;
  kiln_plugin_source source;
  const char *given_path; /* for messages */
  kiln_arena *arena;
  const char **installed;
  size_t installed_count;
} choice;

static kiln_status *list_installed(void *argument) {
  choice *c = argument;
  c->installed = kiln_plugin_names(c->arena, &c->installed_count);
  return NULL;
}

static const kiln_stock_plugin *stock_reader(const char *format) {
  kiln_label word;
  snprintf(word.text, sizeof word.text, " %s ", format);
  for (const kiln_stock_plugin *stock = kiln_stock_plugins; stock->name; stock++)
    if (strstr(stock->formats, word.text)) return stock;
  return NULL;
}

/* Consumes `refusal`, which is why Kiln's own engine cannot run the model. */
static kiln_status *fall_back(choice *c, kiln_status *refusal, kiln_model **out) {
  kiln_status_free(kiln_arena_guard(c->arena, list_installed, c));
  kiln_text notes = {0};
  for (size_t i = 0; i < c->installed_count && !*out; i++) {
    const kiln_plugin *plugin;
    kiln_status *status = kiln_plugin_get(c->installed[i], &plugin);
    if (!status && kiln_plugin_reads(plugin, c->source.format))
      status = kiln_foreign_load(c->context, plugin, c->source, NULL, out);
    if (status) kiln_text_printf(&notes, "; %s", kiln_status_message(status));
    kiln_status_free(status);
  }
  const kiln_stock_plugin *stock = stock_reader(c->source.format);
  if (!*out && !notes.size && stock)
    kiln_text_printf(&notes, "; `make plugin-%s` installs an engine that may run it", stock->name);

  kiln_status *status = NULL;
  if (*out)
    kiln_log(&c->context->log, KILN_LOG_WARNING, "the engine '%s' runs this model, as Kiln's %s",
             (*out)->foreign->plugin->name, kiln_status_message(refusal));
  else
    status = kiln_unsupported("%s%s", kiln_status_message(refusal), kiln_text_string(&notes));
  kiln_text_free(&notes);
  kiln_status_free(refusal);
  return status;
}

static kiln_status *refuse_format(const kiln_plugin *plugin, const char *format) {
  kiln_text formats = {0};
  for (const char *const *known = plugin->models->formats; *known; known++)
    kiln_text_printf(&formats, "%s%s", formats.size ? ", " : "", *known);
  kiln_status *status = kiln_unsupported("its format is %s, but the engine '%s' reads only: %s",
                                         format, plugin->name, kiln_text_string(&formats));
  kiln_text_free(&formats);
  return status;
}

/* Kiln reads the model too, for its format, its tensors and whether it can be batched. */
static kiln_status *load_whole(choice *c, const kiln_plugin *plugin, kiln_model **out) {
  kiln_model *own = NULL;
  kiln_status *status = kiln_load_own(c->context, &c->source, NULL, c->arena, &own);
  if (!c->source.format) return status;
  kiln_status_free(status);
  status = kiln_plugin_reads(plugin, c->source.format)
               ? kiln_foreign_load(c->context, plugin, c->source, own, out)
               : refuse_format(plugin, c->source.format);
  kiln_model_release(own);
  return kiln_blame_source(status, c->given_path);
}

static kiln_status *choose(choice *c, kiln_model **out) {
  const char *engine = c->source.options->engine;
  const bool is_free = !engine || !*engine;
  if (is_free || strcmp(engine, "kiln") == 0) {
    kiln_status *status = kiln_load_own(c->context, &c->source, NULL, c->arena, out);
    const bool may_fall_back = is_free && c->source.format;
    return may_fall_back && kiln_status_code(status) == KILN_UNIMPLEMENTED
               ? fall_back(c, status, out)
               : status;
  }
  const kiln_plugin *plugin;
  KILN_TRY(kiln_plugin_get(engine, &plugin));
  return plugin->models ? load_whole(c, plugin, out)
                        : kiln_load_own(c->context, &c->source, plugin, c->arena, out);
}

static kiln_status *load(kiln_context *context, kiln_plugin_source source, kiln_model **out) {
  kiln_model_options checked;
  KILN_TRY(kiln_model_options_read(context, source.options, &checked));
  source.options = &checked;
  choice c = {context, source, source.path};
  KILN_TRY(kiln_arena_create(&context->allocator, &c.arena));
  const kiln_float_mode host_mode = kiln_float_mode_swap(KILN_FLOAT_IEEE);
  kiln_status *status = choose(&c, out);
  kiln_float_mode_swap(host_mode);
  kiln_arena_destroy(c.arena);
  return status;
}

kiln_status *kiln_model_load(kiln_context *context, const char *path,
                             const kiln_model_options *options, kiln_model **out) {
  *out = NULL;
  if (!path) return kiln_invalid("the model's path is NULL");
  return load(context, (kiln_plugin_source){.path = path, .options = options}, out);
}

kiln_status *kiln_model_load_memory(kiln_context *context, const void *data, size_t bytes,
                                    const kiln_model_options *options, kiln_model **out) {
  *out = NULL;
  return load(context,
              (kiln_plugin_source){.data = data, .bytes = data ? bytes : 0, .options = options},
              out);
}
