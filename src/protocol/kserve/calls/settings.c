/* The trace and logging extensions. A call with no settings only reads them. */
#include <inttypes.h>
#include <string.h>

#include "protocol/kserve/calls/answers.h"

static kiln_status *check_allowed(const kiln_server *server, size_t changes) {
  if (!changes || server->allow_client_settings) return NULL;
  return kiln_errorf(
      KILN_PERMISSION_DENIED,
      "clients may not change settings; start the server with --allow-client-settings=true");
}

/* ---- Tracing ---- */

static void put_trace_setting(const kiln_management_call *call, const char *name,
                              const char *text) {
  Inference__TraceSettingResponse__SettingValue *setting =
      kiln_answer_put(call, call->response, "settings", name);
  KILN_APPEND(call->arena, setting->value, setting->n_value, (char *)text);
}

kiln_status *kiln_answer_trace_settings(const kiln_management_call *call) {
  const Inference__TraceSettingRequest *request = call->request;
  const kiln_server *server = call->server;
  KILN_TRY(check_allowed(server, request->n_settings));
  const kiln_served *served;
  if (*request->model_name && !kiln_repository_knows(server->repository, request->model_name))
    KILN_TRY(kiln_answer_find(call, request->model_name, "", &served));

  kiln_trace_change change = {0};
  for (size_t i = 0; i < request->n_settings; i++) {
    const Inference__TraceSettingRequest__SettingValue *given = request->settings[i]->value;
    KILN_TRY(kiln_trace_change_add(&change, request->settings[i]->key,
                                   given ? (const char *const *)given->value : NULL,
                                   given ? given->n_value : 0));
  }
  int64_t values[KILN_TRACE_SETTINGS];
  KILN_TRY(kiln_tracer_update(server->tracer, request->model_name, &change, values));

  put_trace_setting(call, kiln_trace_setting_name(KILN_TRACE_ON),
                    values[KILN_TRACE_ON] ? "TIMESTAMPS" : "OFF");
  for (int i = KILN_TRACE_RATE; i < KILN_TRACE_SETTINGS; i++)
    put_trace_setting(call, kiln_trace_setting_name(i),
                      kiln_arena_printf(call->arena, "%" PRId64, values[i]));
  put_trace_setting(call, "trace_file", kiln_tracer_file(server->tracer));
  put_trace_setting(call, "trace_mode", kiln_tracer_form(server->tracer)->mode);
  return NULL;
}

/* ---- Logging ---- */

#define ASKED(kind) INFERENCE__LOG_SETTINGS_REQUEST__SETTING_VALUE__PARAMETER_CHOICE_##kind##_PARAM
#define TOLD(kind) INFERENCE__LOG_SETTINGS_RESPONSE__SETTING_VALUE__PARAMETER_CHOICE_##kind##_PARAM

typedef Inference__LogSettingsResponse__SettingValue told_setting;

static const char *const level_names[] = {"log_info", "log_warning", "log_error"};

static atomic_bool *level_switch(kiln_server_log *log, size_t index) {
  return (atomic_bool *[]){&log->info, &log->warning, &log->error}[index];
}

static kiln_status *change_log(kiln_server_log *log, const char *name,
                               const Inference__LogSettingsRequest__SettingValue *value) {
  if (!value || !value->parameter_choice_case) return NULL;
  for (size_t i = 0; i < KILN_COUNT(level_names); i++) {
    if (strcmp(name, level_names[i]) != 0) continue;
    if (value->parameter_choice_case != ASKED(BOOL))
      return kiln_invalid("%s takes true or false", name);
    *level_switch(log, i) = value->bool_param;
    return NULL;
  }
  if (!strcmp(name, "log_verbose_level")) {
    if (value->parameter_choice_case != ASKED(UINT32))
      return kiln_invalid("%s takes a whole number", name);
    log->verbose_level = value->uint32_param;
    return NULL;
  }
  if (!strcmp(name, "log_format")) {
    kiln_log_format format;
    if (value->parameter_choice_case != ASKED(STRING))
      return kiln_invalid("%s takes a string", name);
    KILN_TRY(kiln_log_format_parse(value->string_param, &format));
    log->format = format;
    return NULL;
  }
  if (!strcmp(name, "log_file"))
    return kiln_unsupported(
        "log file location can not be updated through network protocol; use --log-file");
  return kiln_invalid(
      "there is no log setting '%.40s'; there are log_info, log_warning, log_error, "
      "log_verbose_level and log_format",
      name);
}

static told_setting *put_log_setting(const kiln_management_call *call, const char *name, int kind) {
  told_setting *setting = kiln_answer_put(call, call->response, "settings", name);
  setting->parameter_choice_case = kind;
  return setting;
}

kiln_status *kiln_answer_log_settings(const kiln_management_call *call) {
  const Inference__LogSettingsRequest *request = call->request;
  KILN_TRY(check_allowed(call->server, request->n_settings));
  /* A trial comes first, so that a call which fails changes nothing. */
  kiln_server_log trial = {0}, *log = call->server->log;
  for (int pass = 0; pass < 2; pass++)
    for (size_t i = 0; i < request->n_settings; i++)
      KILN_TRY(
          change_log(pass ? log : &trial, request->settings[i]->key, request->settings[i]->value));

  put_log_setting(call, "log_file", TOLD(STRING))->string_param = (char *)log->path;
  for (size_t i = 0; i < KILN_COUNT(level_names); i++)
    put_log_setting(call, level_names[i], TOLD(BOOL))->bool_param = *level_switch(log, i);
  put_log_setting(call, "log_verbose_level", TOLD(UINT32))->uint32_param = log->verbose_level;
  put_log_setting(call, "log_format", TOLD(STRING))->string_param =
      (char *)kiln_log_format_name(log->format);
  return NULL;
}
