/* The command line. A subcommand is one file that defines a kiln_command, whose tables drive both
 * parsing and --help. Everything here runs on the main thread. */
#ifndef KILN_CLI_CLI_H
#define KILN_CLI_CLI_H

#include <stdio.h>

#include "base/arena.h"
#include "base/suggestion.h"

typedef struct kiln_arguments {
  const char **items;
  size_t count;
} kiln_arguments;

/* The kind of an option fixes the type of its field. */
typedef enum kiln_option_kind {
  KILN_OPTION_SWITCH, /* bool: --name, --name=true or --name=false; also 1, 0, on and off */
  KILN_OPTION_BOOL,   /* the same, and --name true too */
  KILN_OPTION_INT,    /* int, from `min` to `max` */
  KILN_OPTION_SIZE,   /* size_t, from `min` to `max` */
  KILN_OPTION_NUMBER, /* double, from `min` to `max` */
  KILN_OPTION_TEXT,   /* const char * */
  KILN_OPTION_LIST,   /* kiln_arguments, which gains the value each time */
  KILN_OPTION_NOTED,  /* kiln_arguments, which gains the option's name; the value is dropped */
} kiln_option_kind;

/* Given as `--name VALUE` or `--name=VALUE`. A table ends with a zeroed row. */
typedef struct kiln_option {
  const char *name;  /* without the dashes */
  const char *value; /* as --help calls it: "DIR", "[DIR]" if it may be empty, or NULL */
  const char *help;  /* states the default; wrapped when printed; NULL to leave it out */
  kiln_option_kind kind;
  size_t offset; /* of the field in the command's settings */
  double min, max;
} kiln_option;

/* A parsed command line. It and all that it points to last until the command returns. */
typedef struct kiln_invocation {
  kiln_arena *arena; /* guarded while the command runs */
  const char *model; /* the MODEL argument, or NULL */
  void *settings;    /* the command's own: its defaults, overwritten by its options */
  /* From kiln_common_options. Warnings are logged to stderr. */
  kiln_context_options context_options;
  kiln_model_options model_options;
} kiln_invocation;

typedef struct kiln_command {
  const char *name;
  const char *summary;     /* one line, for the list of commands */
  const char *usage;       /* what follows "kiln NAME " */
  const char *description; /* wrapped when printed */
  const char *examples;    /* printed as is, indented */
  bool needs_model;
  bool is_program;            /* it runs when the program is started under its name */
  bool like_getopt;           /* options may be cut short and repeated, the last one counting */
  const kiln_option *options; /* may be NULL */
  const void *defaults;       /* the settings before any option is applied */
  size_t settings_size;
  /* A failure is printed, and the program exits with 1. */
  kiln_status *(*run)(kiln_invocation *invocation);
} kiln_command;

extern const kiln_command kiln_command_bench, kiln_command_check, kiln_command_explain,
    kiln_command_info, kiln_command_run, kiln_command_serve, kiln_command_tritonserver,
    kiln_command_amdinfer;

extern const kiln_command kiln_command_tensorflow_model_server;

/* The options that every command takes. Their offsets are into kiln_invocation. */
extern const kiln_option kiln_common_options[];

/* Fills `invocation` from the arguments after the command's name. Needs a guard on its arena. */
kiln_status *kiln_cli_parse(const kiln_command *command, int argc, char *const *argv,
                            kiln_invocation *invocation);

/* Reads a word that a switch takes; false if it is none. */
bool kiln_cli_parse_bool(const char *text, bool *out);

/* `commands` ends with NULL. */
void kiln_cli_print_overview(FILE *stream, const kiln_command *const *commands);
void kiln_cli_print_help(FILE *stream, const kiln_command *command);

#endif
