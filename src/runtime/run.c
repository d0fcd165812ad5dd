/* Starting, awaiting and releasing runs. */
#include "runtime/run.h"

#include "base/clock.h"
#include "runtime/cpu_sets.h"
#include "runtime/foreign.h"
#include "runtime/sized.h"

/* The run whose callback this thread is in. */
static _Thread_local const kiln_run *calling_back;

static kiln_status *set_up(kiln_run *run, const kiln_request *request) {
  run->profile = request->profile || request->trace || run->model->context->verbose;
  run->start_ns = run->profile || request->timeout_ns ? kiln_now_ns() : 0;
  run->layer_count = 0;
  KILN_TRY(kiln_run_bind(run, request));
  if (run->model->foreign) {
    kiln_foreign_prepare_job(run);
  } else {
    if (run->profile) KILN_TRY(kiln_profile_start(run));
    kiln_run_prepare_job(run);
  }
  if (request->trace) kiln_timeline_start(run);
  run->job.priority = request->priority;
  const bool has_deadline =
      request->timeout_ns && request->timeout_ns < KILN_NO_DEADLINE - run->start_ns;
  run->job.deadline_ns = has_deadline ? run->start_ns + request->timeout_ns : KILN_NO_DEADLINE;
  return NULL;
}

static void count_running(const kiln_run *run, int change) {
  atomic_fetch_add_explicit(&run->model->context->running, change, memory_order_relaxed);
}

static void end(kiln_run *run) {
  count_running(run, -1);
  kiln_run_return_workspace(run);
  if (run->model->context->verbose) kiln_log_layers(run);
}

/* Takes a run from the model of the request's signature and CPU set. */
static kiln_status *begin(kiln_model *model, const kiln_request *given, bool blocks,
                          kiln_run **out) {
  kiln_request request;
  KILN_TRY(KILN_READ_SIZED(kiln_request, given, &request));
  KILN_TRY(kiln_model_for_signature(model, request.signature, &model));
  KILN_TRY(kiln_choose_replica(model, request.cpu_set, blocks, &model));
  KILN_TRY(kiln_run_acquire(model, out));
  kiln_status *status = set_up(*out, &request);
  if (status)
    kiln_run_recycle(*out);
  else
    count_running(*out, 1);
  return status;
}

kiln_status *kiln_model_run(kiln_model *model, const kiln_request *request, kiln_run **out) {
  *out = NULL;
  kiln_run *run;
  KILN_TRY(begin(model, request, true, &run));
  kiln_status *status = kiln_pool_run(run->model->context->pool, &run->job);
  end(run);
  if (status)
    kiln_run_recycle(run);
  else
    *out = run;
  return status;
}

static void finish(kiln_job *job, kiln_status *status) {
  kiln_run *run = (kiln_run *)job;
  end(run);
  run->status = status;
  if (status) run->output_count = run->layer_count = 0;
  if (run->done) {
    calling_back = run;
    run->done(run->user, run);
    calling_back = NULL;
  }
  const bool released = run->released;
  kiln_mutex_lock(&run->lock);
  run->in_flight = false;
  kiln_condition_broadcast(&run->settled);
  kiln_mutex_unlock(&run->lock);
  if (released) kiln_run_recycle(run);
}

kiln_status *kiln_model_start(kiln_model *model, const kiln_request *request,
                              kiln_run_callback *done, void *user, kiln_run **out) {
  *out = NULL;
  kiln_run *run;
  KILN_TRY(begin(model, request, false, &run));
  run->job.finish = finish;
  run->done = done;
  run->user = user;
  run->in_flight = true;
  *out = run;
  kiln_status *status = kiln_pool_start(run->model->context->pool, &run->job);
  if (status) {
    count_running(run, -1);
    *out = NULL;
    run->in_flight = false;
    kiln_run_recycle(run);
  }
  return status;
}

/* Outlasts the callback too, so that the caller can then free whatever that uses. */
static void settle(kiln_run *run, bool cancel) {
  kiln_mutex_lock(&run->lock);
  if (run->in_flight && cancel) kiln_run_cancel(run);
  while (run->in_flight) kiln_condition_wait(&run->settled, &run->lock);
  kiln_mutex_unlock(&run->lock);
}

kiln_status *kiln_run_wait(kiln_run *run) {
  if (run != calling_back) settle(run, false);
  return kiln_status_clone(run->status);
}

void kiln_run_cancel(kiln_run *run) { kiln_pool_cancel(run->model->context->pool, &run->job); }

void kiln_run_release(kiln_run *run) {
  if (!run) return;
  if (run == calling_back) {
    run->released = true;
    return;
  }
  settle(run, true);
  kiln_run_recycle(run);
}

const kiln_tensor *kiln_run_outputs(const kiln_run *run, size_t *count) {
  if (count) *count = run->output_count;
  return run->output_count ? run->results : NULL;
}
