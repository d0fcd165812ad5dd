/* Reading TOML, through toml++. Thread-safe. */
#ifndef KILN_FORMATS_TOML_H
#define KILN_FORMATS_TOML_H

#include "base/status.h"
#include "base/text.h"

/* Appends the document to `json` as one JSON object. Errors give the line. */
kiln_status *kiln_toml_to_json(const char *source, kiln_text *json);

#endif
