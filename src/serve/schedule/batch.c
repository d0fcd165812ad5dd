#include "serve/schedule/batch.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "serve/tensors.h"

/* The search starts at the input's own position, where it most often ends. */
static bool is_joined(const kiln_signature *signature, const kiln_tensor *inputs, size_t position) {
  const kiln_tensor *input = &inputs[position];
  for (size_t i = 0; input->rank && i < signature->input_count; i++) {
    const kiln_tensor_info *info = &signature->inputs[(position + i) % signature->input_count];
    if (!strcmp(info->name, input->name)) return info->rank < 0 || info->shape[0] < 0;
  }
  return false;
}

int64_t kiln_batch_rows(const kiln_signature *signature, const kiln_ticket *ticket) {
  int64_t rows = -1;
  for (size_t i = 0; i < ticket->input_count; i++) {
    if (!is_joined(signature, ticket->inputs, i)) continue;
    if (rows >= 0 && rows != ticket->inputs[i].shape[0]) return 0;
    rows = ticket->inputs[i].shape[0];
  }
  return KILN_MAX(rows, 0);
}

static bool have_equal_rows(const kiln_tensor *a, const kiln_tensor *b) {
  return !strcmp(a->name, b->name) && a->type == b->type && a->rank == b->rank &&
         !memcmp(a->shape + 1, b->shape + 1, (size_t)(a->rank - 1) * sizeof *a->shape);
}

bool kiln_batch_admits(const kiln_signature *signature, const kiln_ticket *a,
                       const kiln_ticket *b) {
  if (a->input_count != b->input_count) return false;
  for (size_t i = 0; i < a->input_count; i++) {
    const kiln_tensor *x = &a->inputs[i], *y = &b->inputs[i];
    if (is_joined(signature, a->inputs, i) ? !have_equal_rows(x, y) : kiln_tensor_compare(x, y))
      return false;
  }
  return true;
}

kiln_batch *kiln_batch_create(const kiln_signature *signature, struct kiln_tickets *members) {
  kiln_ticket *ticket = TAILQ_FIRST(members);
  const size_t tensors =
      TAILQ_NEXT(ticket, link) ? ticket->input_count + signature->output_count : 0;
  kiln_batch *batch = calloc(1, sizeof *batch + tensors * sizeof(kiln_tensor));
  if (!batch) return NULL;
  batch->signature = signature;
  atomic_init(&batch->references, 1);
  TAILQ_INIT(&batch->members);
  TAILQ_CONCAT(&batch->members, members, link);
  TAILQ_FOREACH(ticket, &batch->members, link) {
    ticket->batch = batch;
    batch->count++;
    batch->rows += ticket->rows;
  }
  return batch;
}

/* ---- Joining ---- */

static kiln_status *join_inputs(kiln_batch *batch, kiln_tensor *inputs) {
  const kiln_ticket *first = TAILQ_FIRST(&batch->members), *ticket;
  for (size_t i = 0; i < first->input_count; i++) {
    inputs[i] = first->inputs[i];
    if (!is_joined(batch->signature, inputs, i)) continue;
    inputs[i].shape[0] = batch->rows;
    inputs[i].bytes = inputs[i].bytes / (size_t)first->rows * (size_t)batch->rows;
    batch->joined_bytes += kiln_round_up(inputs[i].bytes, KILN_CACHE_LINE);
  }
  char *start = batch->joined = kiln_alloc(&kiln_system_allocator, batch->joined_bytes);
  if (!start) return kiln_out_of_memory();
  for (size_t i = 0; i < first->input_count; i++) {
    if (!is_joined(batch->signature, inputs, i) || !inputs[i].bytes) continue;
    char *end = inputs[i].data = start;
    TAILQ_FOREACH(ticket, &batch->members, link)
      end = mempcpy(end, ticket->inputs[i].data, ticket->inputs[i].bytes);
    start += kiln_round_up(inputs[i].bytes, KILN_CACHE_LINE);
  }
  return NULL;
}

/* `count` if there is none. */
static size_t position(const kiln_tensor *tensors, size_t count, const char *name) {
  size_t i = 0;
  while (i < count && strcmp(tensors[i].name, name) != 0) i++;
  return i;
}

/* Lists the outputs that any member wants, and returns how many. */
static size_t join_outputs(const kiln_batch *batch, kiln_tensor *outputs) {
  size_t count = 0;
  const kiln_ticket *ticket;
  TAILQ_FOREACH(ticket, &batch->members, link)
    for (size_t i = 0; i < ticket->output_count && count < batch->signature->output_count; i++)
      if (position(outputs, count, ticket->outputs[i].name) == count)
        outputs[count++].name = ticket->outputs[i].name;
  return count;
}

kiln_status *kiln_batch_join(kiln_batch *batch) {
  kiln_request *request = &batch->request;
  *request = kiln_ticket_request(TAILQ_FIRST(&batch->members));
  if (batch->count == 1) return NULL;
  const kiln_ticket *ticket;
  TAILQ_FOREACH(ticket, &batch->members, link) request->trace |= ticket->trace;
  kiln_tensor *outputs = batch->tensors + request->input_count;
  request->inputs = batch->tensors;
  request->outputs = outputs;
  request->output_count = join_outputs(batch, outputs);
  return join_inputs(batch, batch->tensors);
}

/* ---- Splitting ---- */

static void free_inputs(kiln_batch *batch) {
  kiln_free(&kiln_system_allocator, batch->joined, batch->joined_bytes);
  batch->joined = NULL;
}

static kiln_tensor rows_of(kiln_tensor whole, int64_t first, int64_t count) {
  const size_t row_bytes = whole.bytes / (size_t)whole.shape[0];
  if (row_bytes) whole.data = (char *)whole.data + (size_t)first * row_bytes;
  whole.bytes = (size_t)count * row_bytes;
  whole.shape[0] = count;
  return whole;
}

kiln_status *kiln_batch_split(kiln_batch *batch) {
  free_inputs(batch);
  size_t count;
  const kiln_tensor *outputs = kiln_run_outputs(batch->run, &count);
  for (size_t i = 0; batch->count > 1 && i < count; i++)
    if (!outputs[i].rank || outputs[i].shape[0] != batch->rows)
      return kiln_errorf(KILN_INTERNAL, "output '%s' does not start with the batch's size",
                         outputs[i].name);
  int64_t row = 0;
  kiln_ticket *ticket;
  TAILQ_FOREACH(ticket, &batch->members, link) {
    for (size_t i = 0; i < ticket->output_count; i++) {
      kiln_tensor *output = &ticket->outputs[i];
      *output = batch->count == 1
                    ? outputs[i]
                    : rows_of(outputs[position(outputs, count, output->name)], row, ticket->rows);
    }
    row += ticket->rows;
  }
  batch->references += batch->count;
  return NULL;
}

void kiln_batch_release(kiln_batch *batch) {
  if (!batch || --batch->references) return;
  kiln_run_release(batch->run);
  free_inputs(batch);
  free(batch);
}
