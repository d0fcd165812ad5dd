#ifndef KILN_CLI_CHECK_ENGINE_H
#define KILN_CLI_CHECK_ENGINE_H

#include "cli/cli.h"

/* Checks the engine that the invocation names. Needs a guard on its arena. */
kiln_status *kiln_check_engine(const kiln_invocation *invocation);

#endif
