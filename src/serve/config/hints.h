/* What a config tells the engine about a model's tensors, for formats that do not say. */
#ifndef KILN_SERVE_CONFIG_HINTS_H
#define KILN_SERVE_CONFIG_HINTS_H

#include "serve/config/config.h"

/* Fills in the lists of `config->options`. Needs a guard on the config's arena. */
void kiln_config_give_hints(kiln_config *config);

#endif
