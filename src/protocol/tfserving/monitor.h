/* The metrics that TensorFlow Serving's dashboards read. Thread-safe. */
#ifndef KILN_PROTOCOL_TFSERVING_MONITOR_H
#define KILN_PROTOCOL_TFSERVING_MONITOR_H

#include "protocol/tfserving/call.h"

/* Counts a call that has ended with `status`, if monitoring is on. */
void kiln_tfs_monitor_count(const kiln_tfs_call *call, const kiln_status *status);
/* Answers the exchange, now or later, if it asks for the metrics. */
bool kiln_tfs_monitor_handle(const kiln_tfserving *service, kiln_exchange *exchange);

#endif
