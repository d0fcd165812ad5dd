#include "runtime/engines.h"

#include <stdio.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/log.h"
#include "runtime/foreign.h"

typedef struct installed {
  kiln_arena *arena;
  const char **names;
  size_t count;
} installed;

static kiln_status *list_installed(void *argument) {
  installed *list = argument;
  list->names = kiln_plugin_names(list->arena, &list->count);
  return NULL;
}

/* Leaves `*out` NULL, and does not fail, if the plugin lacks one of the operators too. */
static kiln_status *try_custom_operators(kiln_choice *c, const kiln_plugin *plugin,
                                         kiln_model **out) {
  if (!plugin->operators || !plugin->operators->custom || strcmp(c->source.format, "onnx") != 0)
    return NULL;
  kiln_status *status = kiln_load_own(c->context, &c->source, plugin, c->arena, out);
  if (kiln_status_code(status) != KILN_UNIMPLEMENTED) return status;
  kiln_status_free(status);
  return NULL;
}

/* Consumes `refusal`, which is why Kiln's own engine cannot run the model. */
static kiln_status *fall_back(kiln_choice *c, kiln_status *refusal, kiln_model **out) {
  installed list = {c->arena};
  kiln_status_free(kiln_arena_guard(c->arena, list_installed, &list));
  kiln_text notes = {0};
  for (size_t i = 0; i < list.count && !*out; i++) {
    if (!kiln_plugin_may_run(list.names[i], c->source.format)) continue;
    const kiln_plugin *plugin;
    kiln_status *status = kiln_plugin_get(list.names[i], &plugin);
    if (!status) status = try_custom_operators(c, plugin, out);
    if (!status && !*out && kiln_plugin_reads(plugin, c->source.format))
      status = kiln_foreign_load(c->context, plugin, c->source, NULL, out);
    if (status) kiln_text_printf(&notes, "; %s", kiln_status_message(status));
    kiln_status_free(status);
  }
  const char *stock = kiln_plugin_to_install(c->source.format);
  if (!*out && !notes.size && stock)
    kiln_text_printf(&notes, "; `make plugin-%s` installs an engine that may run it", stock);

  kiln_status *status = NULL;
  if (*out)
    kiln_log(&c->context->log, KILN_LOG_WARNING,
             "the engine '%s' runs this model, as Kiln's own %s", kiln_model_engine(*out),
             kiln_status_message(refusal));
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
static kiln_status *load_whole(kiln_choice *c, const kiln_plugin *plugin, kiln_model **out) {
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

kiln_status *kiln_load_on(kiln_choice *c, const char *engine, kiln_model **out) {
  *out = NULL;
  const kiln_plugin *plugin = NULL;
  if (strcmp(engine, "kiln") != 0) KILN_TRY(kiln_plugin_get(engine, &plugin));
  return plugin && plugin->models ? load_whole(c, plugin, out)
                                  : kiln_load_own(c->context, &c->source, plugin, c->arena, out);
}

/* Puts the fastest engine's model in place of `*model`, which is Kiln's own or NULL. */
static void try_fastest(kiln_choice *c, kiln_model **model) {
  kiln_label winner;
  kiln_model *faster = NULL;
  kiln_status *status = kiln_find_fastest(c, &winner);
  if (!status && *winner.text && strcmp(winner.text, "kiln") != 0)
    status = kiln_load_on(c, winner.text, &faster);
  if (status)
    kiln_log(&c->context->log, KILN_LOG_WARNING, "fastest: %s", kiln_status_message(status));
  kiln_status_free(status);
  if (!faster) return;
  kiln_model_release(*model);
  *model = faster;
}

static kiln_status *choose(kiln_choice *c, kiln_model **out) {
  const char *engine = c->source.options->engine ? c->source.options->engine : "";
  const bool races = strcmp(engine, "fastest") == 0;
  if (*engine && !races) return kiln_load_on(c, engine, out);
  kiln_status *status = kiln_load_on(c, "kiln", out);
  if (status && (kiln_status_code(status) != KILN_UNIMPLEMENTED || !c->source.format))
    return status;
  if (races) try_fastest(c, out);
  if (!*out) return fall_back(c, status, out);
  kiln_status_free(status);
  return NULL;
}

static void announce(const kiln_choice *c, kiln_model *model) {
  size_t layers = 0, claimed = 0;
  for (const kiln_model *each = model; each; each = each->next) {
    layers += each->routines.node_count;
    claimed += each->claimed_count;
  }
  const char *engine = kiln_model_engine(model), *name = c->given_path ? c->given_path : "a model";
  char *text = model->providers.text;
  const size_t room = sizeof model->providers.text;
  if (model->foreign)
    snprintf(text, room, "%s runs it whole, on %s", engine, model->foreign->plugin->library);
  else if (model->operators)
    snprintf(text, room, "%s runs %zu of %zu layers, on %s, and kiln %zu", engine, claimed, layers,
             model->operators->library, layers - claimed);
  else
    snprintf(text, room, "kiln runs %zu of %zu layers", layers, layers);
  if (model->operators && !claimed)
    kiln_log(&c->context->log, KILN_LOG_WARNING,
             "the engine '%s' took no layer of %s; `kiln explain` says why", engine, name);
  kiln_log(&c->context->log, KILN_LOG_INFO, "Engine for %s: %s", name, text);
}

static kiln_status *load(kiln_context *context, kiln_plugin_source source, kiln_model **out) {
  kiln_model_options checked;
  KILN_TRY(kiln_model_options_read(context, source.options, &checked));
  source.options = &checked;
  kiln_choice c = {context, source, source.path};
  KILN_TRY(kiln_arena_create(&context->allocator, &c.arena));
  const kiln_float_mode host_mode = kiln_float_mode_swap(KILN_FLOAT_IEEE);
  kiln_status *status = choose(&c, out);
  if (*out) announce(&c, *out);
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

const char *kiln_model_engine(const kiln_model *model) {
  const kiln_plugin *plugin = model->foreign ? model->foreign->plugin : model->operators;
  return plugin ? plugin->name : "kiln";
}

const char *kiln_model_providers(const kiln_model *model) { return model->providers.text; }
