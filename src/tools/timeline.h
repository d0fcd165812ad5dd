/* What each thread computes in a typical run, as a file for Perfetto or Chrome. */
#ifndef KILN_TOOLS_TIMELINE_H
#define KILN_TOOLS_TIMELINE_H

#include "tools/trial.h"

/* For a trial that is warmed up. Needs a guard on its arena. */
kiln_status *kiln_timeline_save(const kiln_trial *trial, const char *path);

#endif
