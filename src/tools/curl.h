/* An example request, as a line for a POSIX shell. */
#ifndef KILN_TOOLS_CURL_H
#define KILN_TOOLS_CURL_H

#include "base/text.h"
#include "tools/inputs.h"

/* Appends a command that sends typical values in the shapes of `inputs` to the model of that name
 * on the default port. Needs a guard on the inputs' arena. */
void kiln_curl_command(const kiln_inputs *inputs, const char *model_name, kiln_text *out);

#endif
