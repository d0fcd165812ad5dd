/* The dashboard and the report, each as one HTML document made of the files in web/. Thread-safe.
 */
#ifndef KILN_TOOLS_DASHBOARD_PAGE_H
#define KILN_TOOLS_DASHBOARD_PAGE_H

#include "tools/profile.h"

/* Appends the dashboard to `out`, and the Content-Security-Policy to send with it to `policy`. */
kiln_status *kiln_page_write_dashboard(kiln_text *out, kiln_text *policy);

/* Saves the dashboard's view of a profile. Needs a guard on the trial's arena. */
kiln_status *kiln_page_save_report(const kiln_profile *profile, const char *path);

#endif
