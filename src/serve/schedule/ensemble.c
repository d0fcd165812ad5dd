/* A flow is one request on its way through an ensemble. Steps end, and cancels come, on any thread.
 * Each leaves its news under the flow's lock, and a thread that finds the flow unattended attends
 * to it until no news is left. So the rest needs no lock, and a chain of steps that each end at
 * once is a loop, not a recursion. */
#include "serve/schedule/ensemble.h"

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "serve/config/pipeline.h"
#include "serve/datatype.h"
#include "serve/schedule/sequence.h"
#include "serve/schedule/sequence_id.h"

enum { MAX_NESTING = 32 };

typedef struct ensemble {
  kiln_scheduler base;
  kiln_repository *repository;
  kiln_pipeline pipeline;
} ensemble;

typedef struct flow flow;

/* One step of a flow. */
typedef struct call {
  flow *flow;
  kiln_arena *arena;         /* holds the model and its outputs */
  kiln_inference *inference; /* NULL unless it is in flight */
  bool needed;
  size_t missing; /* inputs that other steps have still to make */
  size_t users;   /* inputs of unfinished steps and wanted outputs that it feeds */
  struct call *next;
} call;

/* One link of a flow. */
typedef struct value {
  kiln_tensor tensor; /* `name` is NULL while there is none */
  kiln_link_end from;
  bool needed;
} value;

struct flow {
  ensemble *ensemble;
  kiln_inference *inference;
  bool stateful; /* it is part of a sequence, and a step keeps state */
  kiln_entrant place;

  kiln_mutex lock; /* guards this group */
  bool attended;   /* also before its turn, and after its end */
  bool cancel_asked;
  call *ended;

  call *calls;
  value *values;
  call *ready, **ready_end;
  size_t in_flight;
  kiln_status *status;
  bool stopped; /* the steps in flight were cancelled */
};

/* What `scheduled` holds after a cancel that came before the flow. */
static char cancelled_early;

static const kiln_pipeline_step *step_of(const call *c) {
  return &c->flow->ensemble->pipeline.steps[c - c->flow->calls];
}

/* NULL for the client's. */
static call *maker_of(const flow *f, size_t link) {
  const size_t maker = f->ensemble->pipeline.links[link].maker;
  return maker == KILN_FROM_CLIENT ? NULL : &f->calls[maker];
}

static size_t wanted_index(const flow *f, size_t position) {
  const kiln_inference *inference = f->inference;
  return (size_t)(inference->wanted[position].port - inference->served->interface.outputs.items);
}

static void make_ready(call *c) {
  *c->flow->ready_end = c;
  c->flow->ready_end = &c->next;
}

/* ---- Planning ---- */

/* Returns whether a step has to make it. */
static bool need(flow *f, size_t link) {
  call *maker = maker_of(f, link);
  if (!maker) return false;
  f->values[link].needed = maker->needed = true;
  maker->users++;
  return true;
}

static void destroy_flow(void *argument) {
  flow *f = argument;
  for (size_t i = 0; i < f->ensemble->pipeline.step_count; i++)
    kiln_arena_destroy(f->calls[i].arena);
  kiln_mutex_destroy(&f->lock);
}

/* A new version of a step's model could close a circle that loading never saw whole. */
static kiln_status *check_nesting(const kiln_inference *inference) {
  const char *name = inference->served->name;
  int depth = 1;
  for (const kiln_inference *outer = inference->parent; outer; outer = outer->parent, depth++)
    if (!strcmp(outer->served->name, name))
      return kiln_errorf(KILN_FAILED_PRECONDITION, "ensemble '%s' contains itself", name);
  if (depth <= MAX_NESTING) return NULL;
  return kiln_errorf(KILN_FAILED_PRECONDITION, "ensembles are nested more than %d deep",
                     MAX_NESTING);
}

static kiln_status *plan(void *argument) {
  flow *f = argument;
  kiln_inference *inference = f->inference;
  const kiln_pipeline *p = &f->ensemble->pipeline;
  const kiln_ticket *ticket = &inference->ticket;
  KILN_TRY(check_nesting(inference));
  f->calls = KILN_NEW(inference->arena, call, p->step_count);
  f->values = KILN_NEW(inference->arena, value, p->link_count);
  f->ready_end = &f->ready;
  f->stateful = p->stateful_count && kiln_sequence_has_id(&inference->sequence);
  f->place.inference = inference;
  kiln_mutex_init(&f->lock);
  kiln_arena_defer(inference->arena, destroy_flow, f);

  for (size_t i = 0, link = 0; i < ticket->input_count; i++) {
    while (strcmp(p->links[link].name, ticket->inputs[i].name) != 0) link++;
    f->values[link] = (value){ticket->inputs[i], p->inputs[link]};
  }
  for (size_t i = 0; i < inference->wanted_count; i++) need(f, p->output_links[wanted_index(f, i)]);
  for (size_t i = p->step_count; i--;) {
    const kiln_pipeline_step *step = &p->steps[p->order[i]];
    call *c = &f->calls[p->order[i]];
    c->flow = f;
    /* A step with state must see each request of a sequence, whatever outputs that asks for. */
    if (!c->needed && step->keeps_state && f->stateful)
      c->needed = f->values[step->outputs[0].link].needed = true;
    for (size_t j = 0; c->needed && j < step->input_count; j++)
      c->missing += need(f, step->inputs[j].link);
  }
  for (size_t i = 0; i < p->step_count; i++)
    if (f->calls[i].needed && !f->calls[i].missing) make_ready(&f->calls[i]);
  return NULL;
}

/* ---- Steps. Only the attendant does these. ---- */

static void fail(call *c, kiln_status *status) {
  flow *f = c->flow;
  if (f->status)
    kiln_status_free(status);
  else
    f->status =
        kiln_status_wrap(status, "in ensemble '%s', step %td (model '%s')",
                         f->inference->served->name, c - f->calls + 1, step_of(c)->model.name);
}

static kiln_status *feed(kiln_inference *inference, const char *name, const value *given) {
  const kiln_interface *interface = &inference->served->interface;
  const kiln_port *port = kiln_ports_find(interface->inputs, name);
  kiln_tensor tensor = given->tensor, *input;
  if (port) {
    const kiln_link_end to = kiln_link_end_of(interface, port);
    kiln_link_fit(&given->from, &to, tensor.shape, &tensor.rank); /* else it is refused below */
  }
  KILN_TRY(
      kiln_inference_add_input(inference, name, tensor.type, tensor.shape, tensor.rank, &input));
  input->data = tensor.data;
  return NULL;
}

static kiln_status *prepare_call(void *argument) {
  call *c = argument;
  const flow *f = c->flow;
  const kiln_pipeline_step *step = step_of(c);
  const kiln_inference *outer = f->inference;
  const kiln_served *served;
  KILN_TRY(kiln_repository_find(f->ensemble->repository, c->arena, step->model.name,
                                step->model.version, &served));
  kiln_inference *inference = c->inference = kiln_inference_create(c->arena, served);
  inference->parent = outer;
  inference->id = outer->id;
  inference->sequence = outer->sequence;
  inference->ticket.priority = outer->ticket.priority;
  inference->ticket.timeout_us = outer->ticket.timeout_us;
  inference->ticket.deadline_ns = outer->ticket.deadline_ns;
  for (const kiln_step_port *in = step->inputs; in < step->inputs + step->input_count; in++)
    if (f->values[in->link].tensor.name) KILN_TRY(feed(inference, in->name, &f->values[in->link]));
  for (const kiln_step_port *out = step->outputs; out < step->outputs + step->output_count; out++)
    if (f->values[out->link].needed) KILN_TRY(kiln_inference_add_output(inference, out->name, 0));
  return NULL;
}

static void on_call_done(void *user);

static void start_call(call *c) {
  kiln_status *status = kiln_arena_create(&kiln_system_allocator, &c->arena);
  if (!status) status = kiln_arena_guard(c->arena, prepare_call, c);
  if (!status) status = kiln_inference_submit(c->inference, on_call_done, c);
  if (status) {
    c->inference = NULL;
    fail(c, status);
  } else {
    c->flow->in_flight++;
  }
}

static void release_if_unused(call *c) {
  if (c->users) return;
  kiln_arena_destroy(c->arena);
  c->arena = NULL;
}

static kiln_status *collect(void *inference) { return kiln_inference_collect(inference); }

static void end_call(call *c) {
  flow *f = c->flow;
  const kiln_pipeline_step *step = step_of(c);
  kiln_inference *inference = c->inference;
  c->inference = NULL;
  f->in_flight--;
  kiln_status *status = kiln_arena_guard(c->arena, collect, inference);
  if (status) {
    fail(c, status);
    return;
  }
  for (size_t i = 0, result = 0; i < step->output_count; i++) {
    value *made = &f->values[step->outputs[i].link];
    if (!made->needed) continue;
    made->from = kiln_link_end_of(&inference->served->interface, inference->wanted[result].port);
    made->tensor = inference->results[result++];
    const kiln_link *link = &f->ensemble->pipeline.links[step->outputs[i].link];
    for (size_t j = 0; j < link->reader_count; j++) {
      call *reader = &f->calls[link->readers[j]];
      if (reader->needed && !--reader->missing) make_ready(reader);
    }
  }
  release_if_unused(c);
  for (size_t i = 0; i < step->input_count; i++) {
    call *maker = maker_of(f, step->inputs[i].link);
    if (!maker) continue;
    maker->users--;
    release_if_unused(maker);
  }
}

/* Starts the steps that are ready, or after a failure cancels those in flight. A step that is
 * cancelled ends its sequence, so in a sequence only the client's own cancel does that. */
static void proceed(flow *f, bool cancel_asked) {
  if (cancel_asked && !f->status)
    f->status = kiln_errorf(KILN_CANCELLED, "the request was cancelled");
  while (f->ready && !f->status) {
    call *c = f->ready;
    if (!(f->ready = c->next)) f->ready_end = &f->ready;
    start_call(c);
  }
  if (!f->status || f->stopped || (f->stateful && !cancel_asked)) return;
  f->stopped = true;
  for (size_t i = 0; i < f->ensemble->pipeline.step_count; i++)
    if (f->calls[i].inference) kiln_inference_cancel(f->calls[i].inference);
}

/* ---- Flows ---- */

static kiln_status *gather_outputs(const flow *f) {
  const kiln_pipeline *p = &f->ensemble->pipeline;
  const kiln_ticket *ticket = &f->inference->ticket;
  for (size_t i = 0; i < ticket->output_count; i++) {
    const size_t link = p->output_links[wanted_index(f, i)];
    const kiln_link_end *to = &p->outputs[wanted_index(f, i)];
    kiln_tensor *output = &ticket->outputs[i];
    *output = f->values[link].tensor;
    output->name = p->links[link].name;
    if (output->type != to->type ||
        !kiln_link_fit(&f->values[link].from, to, output->shape, &output->rank))
      return kiln_errorf(KILN_INTERNAL,
                         "in ensemble '%s', step %zu (model '%s') gave output '%s' as %s %s, but "
                         "the config says %s %s",
                         f->inference->served->name, p->links[link].maker + 1,
                         p->steps[p->links[link].maker].model.name, output->name,
                         kiln_datatype_name(output->type),
                         kiln_dims_label(output->shape, output->rank).text,
                         kiln_datatype_name(to->type), kiln_pattern_label(&to->shape).text);
  }
  return NULL;
}

/* A lost request may not have reached the steps with state, which would go on without it. */
static void abandon_sequence(const flow *f) {
  const kiln_pipeline *p = &f->ensemble->pipeline;
  for (const kiln_model_name *model = p->stateful; model < p->stateful + p->stateful_count;
       model++) {
    const kiln_served *served;
    kiln_status *status = kiln_repository_find(f->ensemble->repository, f->inference->arena,
                                               model->name, model->version, &served);
    if (!status) kiln_sequence_abandon(served, &f->inference->sequence);
    kiln_status_free(status);
  }
}

/* Returns the flow whose turn it now is, if any. */
static flow *finish(flow *f) {
  kiln_inference *inference = f->inference;
  const kiln_served *served = inference->served;
  kiln_ticket *ticket = &inference->ticket;
  ticket->status = f->status ? f->status : gather_outputs(f);
  ticket->times.compute_end = kiln_now_ns();
  if (!ticket->status) kiln_statistics_batch(served->statistics, inference->rows, &ticket->times);
  if (f->stateful && kiln_sequence_is_lost(ticket->status)) abandon_sequence(f);
  kiln_inference *next =
      f->stateful ? kiln_turnstile_leave(served->engine->turnstile, &f->place) : NULL;
  if (next) next->ticket.times.compute_start = ticket->times.compute_end;
  ticket->done(ticket->user);
  return next ? next->scheduled : NULL;
}

/* For the thread that has set `attended`. */
static void attend(flow *f) {
  while (f) {
    kiln_mutex_lock(&f->lock);
    call *ended = f->ended;
    const bool cancel_asked = f->cancel_asked;
    const bool has_news = ended || (f->ready && !f->status) || (cancel_asked && !f->stopped);
    const bool waits = !has_news && f->in_flight;
    f->ended = NULL;
    f->attended = !waits;
    kiln_mutex_unlock(&f->lock);
    if (waits) return;
    for (call *next; ended; ended = next) {
      next = ended->next;
      end_call(ended);
    }
    proceed(f, cancel_asked);
    if (!f->in_flight) f = finish(f);
  }
}

/* Unlocks the flow, in which the caller has left news. */
static void announce(flow *f) {
  const bool was_attended = f->attended;
  f->attended = true;
  kiln_mutex_unlock(&f->lock);
  if (!was_attended) attend(f);
}

static void on_call_done(void *user) {
  call *c = user;
  flow *f = c->flow;
  kiln_mutex_lock(&f->lock);
  c->next = f->ended;
  f->ended = c;
  announce(f);
}

static void ask_to_cancel(flow *f) {
  kiln_mutex_lock(&f->lock);
  f->cancel_asked = true;
  announce(f);
}

static void submit(kiln_scheduler *scheduler, kiln_inference *inference) {
  kiln_ticket *ticket = &inference->ticket;
  ticket->times.queued = ticket->times.compute_start = kiln_now_ns();
  flow *f = kiln_arena_try_alloc(inference->arena, 1, sizeof *f);
  if (f) *f = (flow){(ensemble *)scheduler, inference, .attended = true};
  kiln_status *status = f ? kiln_arena_guard(inference->arena, plan, f) : kiln_out_of_memory();
  bool its_turn = true;
  if (!status) {
    if (atomic_exchange(&inference->scheduled, f)) ask_to_cancel(f);
    if (f->stateful)
      status = kiln_turnstile_enter(inference->served->engine->turnstile, &f->place, &its_turn);
    if (status) abandon_sequence(f);
  }
  if (status) {
    ticket->status = status;
    ticket->done(ticket->user);
  } else if (its_turn) {
    attend(f);
  }
}

static void cancel(kiln_scheduler *scheduler, kiln_inference *inference) {
  (void)scheduler;
  void *scheduled = NULL;
  if (atomic_compare_exchange_strong(&inference->scheduled, &scheduled, &cancelled_early)) return;
  if (scheduled != &cancelled_early) ask_to_cancel(scheduled);
}

/* ---- Loading ---- */

/* A tensor that takes its shape from the config's block. */
static kiln_status *declare(const kiln_config *config, const void *block, const char *name,
                            Kiln__DataType data_type, kiln_tensor_info *out) {
  *out = (kiln_tensor_info){name, .rank = -1};
  for (; data_type && out->type <= KILN_BFLOAT16; out->type++)
    if (kiln_datatype_in_config(out->type) == data_type) return NULL;
  return kiln_config_error(config, block,
                           "'%s' needs a data_type, since an ensemble has no model file", name);
}

static kiln_status *build_interface(const kiln_config *config, kiln_interface *out) {
  const Kiln__ModelConfig *written = config->written;
  if (!written->n_input || !written->n_output)
    return kiln_config_error(config, written->ensemble_scheduling,
                             "an ensemble needs `%s` blocks, since it has no model file",
                             written->n_input ? "output" : "input");
  kiln_tensor_info *inputs = KILN_NEW(config->arena, kiln_tensor_info, written->n_input);
  kiln_tensor_info *outputs = KILN_NEW(config->arena, kiln_tensor_info, written->n_output);
  for (size_t i = 0; i < written->n_input; i++) {
    const Kiln__Input *block = written->input[i];
    KILN_TRY(declare(config, block, block->name, block->data_type, &inputs[i]));
  }
  for (size_t i = 0; i < written->n_output; i++) {
    const Kiln__Output *block = written->output[i];
    KILN_TRY(declare(config, block, block->name, block->data_type, &outputs[i]));
  }
  const kiln_signature signature = {"", inputs, written->n_input, outputs, written->n_output};
  return kiln_interface_build(config, &signature, out);
}

kiln_status *kiln_ensemble_load(const kiln_config *config, kiln_repository *repository,
                                kiln_served *served) {
  ensemble *e = KILN_NEW(config->arena, ensemble, 1);
  *e = (ensemble){{submit, cancel}, repository};
  served->pipeline = &e->pipeline;
  served->scheduler = &e->base;
  KILN_TRY(build_interface(config, &served->interface));
  return kiln_pipeline_build(config, repository, &served->interface, &e->pipeline);
}
