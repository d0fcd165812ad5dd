#include "serve/schedule/ticket.h"

#include "serve/schedule/batch.h"

kiln_request kiln_ticket_request(const kiln_ticket *ticket) {
  return (kiln_request){sizeof(kiln_request),
                        .inputs = ticket->inputs,
                        .input_count = ticket->input_count,
                        .outputs = ticket->outputs,
                        .output_count = ticket->output_count,
                        .trace = ticket->trace};
}

bool kiln_ticket_is_wanted(const kiln_ticket *ticket, uint64_t now_ns) {
  return !ticket->cancelled && (!ticket->deadline_ns || now_ns < ticket->deadline_ns);
}

kiln_status *kiln_ticket_unwanted(const kiln_ticket *ticket) {
  return ticket->cancelled ? kiln_errorf(KILN_CANCELLED, "the request was cancelled")
                           : kiln_errorf(KILN_DEADLINE_EXCEEDED, "the request's deadline passed");
}

void kiln_ticket_add_to_trace(const kiln_ticket *ticket, kiln_trace *trace) {
  kiln_batch *batch = ticket->batch;
  trace->batch_requests = batch ? batch->count : ticket->run != NULL;
  if (!batch)
    trace->run = ticket->run;
  else if (!atomic_exchange(&batch->is_in_trace, true))
    trace->run = batch->run;
}

void kiln_ticket_release(void *argument) {
  kiln_ticket *ticket = argument;
  kiln_status_free(ticket->status);
  kiln_batch_release(ticket->batch);
  kiln_run_release(ticket->run);
}
