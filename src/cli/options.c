/* Parses a command line by a command's tables. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/cli.h"

const kiln_option kiln_common_options[] = {
    {"threads", "N", "most threads that compute at once (default: the cores this process may use)",
     KILN_OPTION_INT, offsetof(kiln_invocation, context_options.threads), 1, 1024},
    {"precision", "NAME", "f32 (default), or auto, which also means float32", KILN_OPTION_TEXT,
     offsetof(kiln_invocation, model_options.precision)},
    {"engine", "NAME",
     "kiln, fastest, or a plugin that 'kiln info' lists (default: kiln, or else a plugin that can "
     "run the model)",
     KILN_OPTION_TEXT, offsetof(kiln_invocation, model_options.engine)},
    {"device", "NAME", "cpu (default)", KILN_OPTION_TEXT,
     offsetof(kiln_invocation, model_options.device)},
    {"weight-cache", "DIR",
     "where large models are kept ready to run, or off (default: $KILN_WEIGHT_CACHE, or "
     "~/.cache/kiln)",
     KILN_OPTION_TEXT, offsetof(kiln_invocation, context_options.weight_cache)},
    {0},
};

typedef struct binding {
  const kiln_option *option;
  void *field;
  bool given;
} binding;

typedef struct parser {
  kiln_arena *arena;
  bool like_getopt;
  binding *bindings;
  size_t binding_count;
  char *const *next, *const *end;
} parser;

static void bind_table(parser *p, const kiln_option *options, void *fields) {
  for (const kiln_option *option = options; option && option->name; option++) {
    const binding entry = {option, (char *)fields + option->offset};
    KILN_APPEND(p->arena, p->bindings, p->binding_count, entry);
  }
}

static kiln_status *parse_number(const kiln_option *option, const char *text, void *field) {
  const bool whole = option->kind != KILN_OPTION_NUMBER;
  char *end;
  const double value = whole ? (double)strtoll(text, &end, 10) : strtod(text, &end);
  if (end == text || *end || !(value >= option->min && value <= option->max))
    return kiln_invalid("--%s takes a %s from %.16g to %.16g, not '%s'", option->name,
                        whole ? "whole number" : "number", option->min, option->max, text);
  if (option->kind == KILN_OPTION_INT)
    *(int *)field = (int)value;
  else if (whole)
    *(size_t *)field = (size_t)value;
  else
    *(double *)field = value;
  return NULL;
}

bool kiln_cli_parse_bool(const char *text, bool *out) {
  static const char *const words[] = {"false", "true", "0", "1", "off", "on"};
  for (size_t i = 0; i < KILN_COUNT(words); i++) {
    if (strcasecmp(text, words[i]) != 0) continue;
    *out = i % 2;
    return true;
  }
  return false;
}

static kiln_status *store(parser *p, const binding *target, const char *text) {
  const kiln_option *option = target->option;
  switch (option->kind) {
    case KILN_OPTION_SWITCH:
    case KILN_OPTION_BOOL:
      if (!kiln_cli_parse_bool(text, target->field))
        return kiln_invalid("--%s takes true, false or no value, not '%s'", option->name, text);
      break;
    case KILN_OPTION_INT:
    case KILN_OPTION_SIZE:
    case KILN_OPTION_NUMBER:
      return parse_number(option, text, target->field);
    case KILN_OPTION_TEXT:
      *(const char **)target->field = text;
      break;
    case KILN_OPTION_LIST:
    case KILN_OPTION_NOTED: {
      kiln_arguments *list = target->field;
      KILN_APPEND(p->arena, list->items, list->count,
                  option->kind == KILN_OPTION_LIST ? text : option->name);
      break;
    }
  }
  return NULL;
}

/* `flag` is an argument up to its '=', with its dashes. */
static kiln_status *find_option(parser *p, const char *flag, binding **out) {
  const size_t dashes = strspn(flag, "-");
  kiln_suggestion suggestion = {.typed = flag + dashes};
  size_t completions = 0;
  for (size_t i = 0; i < p->binding_count; i++) {
    const char *name = p->bindings[i].option->name;
    kiln_suggestion_offer(&suggestion, name);
    if (dashes != 2 || strncmp(flag + dashes, name, strlen(flag + dashes)) != 0) continue;
    *out = &p->bindings[i];
    if (!strcmp(flag + dashes, name)) return NULL;
    completions++;
  }
  if (p->like_getopt && completions == 1) return NULL;
  if (!suggestion.best) return kiln_invalid("unknown option '%s'", flag);
  return kiln_invalid("unknown option '%s'; did you mean --%s?", flag, suggestion.best);
}

static bool takes_next(const kiln_option *option, const char *next) {
  if (option->kind == KILN_OPTION_BOOL) return kiln_cli_parse_bool(next, &(bool){false});
  return option->kind != KILN_OPTION_SWITCH && strncmp(next, "--", 2) != 0;
}

static kiln_status *parse_option(parser *p, const char *argument) {
  const int flag_size = (int)strcspn(argument, "=");
  binding *target = p->bindings;
  KILN_TRY(find_option(p, kiln_arena_printf(p->arena, "%.*s", flag_size, argument), &target));
  const kiln_option *option = target->option;
  if (target->given && !p->like_getopt && option->kind != KILN_OPTION_LIST)
    return kiln_invalid("--%s is given more than once", option->name);
  target->given = true;

  const char *value = option->kind <= KILN_OPTION_BOOL ? "true" : "";
  if (argument[flag_size] == '=')
    value = argument + flag_size + 1;
  else if (p->next != p->end && takes_next(option, *p->next))
    value = *p->next++;
  if (!*value && option->value && *option->value != '[')
    return kiln_invalid("--%s needs a value: --%s %s", option->name, option->name, option->value);
  return store(p, target, value);
}

kiln_status *kiln_cli_parse(const kiln_command *command, int argc, char *const *argv,
                            kiln_invocation *invocation) {
  parser p = {invocation->arena, command->like_getopt, .next = argv, .end = argv + argc};
  invocation->context_options.struct_size = sizeof(invocation->context_options);
  invocation->model_options.struct_size = sizeof(invocation->model_options);
  invocation->settings = kiln_arena_alloc(p.arena, 1, command->settings_size);
  if (command->defaults) memcpy(invocation->settings, command->defaults, command->settings_size);
  bind_table(&p, command->options, invocation->settings);
  bind_table(&p, kiln_common_options, invocation);

  bool options_ended = false;
  while (p.next != p.end) {
    const char *argument = *p.next++;
    if (!options_ended && !strcmp(argument, "--")) {
      options_ended = true;
    } else if (!options_ended && argument[0] == '-') {
      KILN_TRY(parse_option(&p, argument));
    } else if (invocation->model) {
      return kiln_invalid("unexpected argument '%s' after the model '%s'", argument,
                          invocation->model);
    } else {
      invocation->model = argument;
    }
  }
  if (command->needs_model && !invocation->model)
    return kiln_invalid("no model is given: kiln %s %s", command->name, command->usage);
  return NULL;
}
