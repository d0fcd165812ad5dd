#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

void kiln_mutex_init(kiln_mutex *mutex) {
  /* Locks are held briefly, so a short spin usually saves the trip to the kernel. */
  *mutex = (kiln_mutex){PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
}
void kiln_mutex_destroy(kiln_mutex *mutex) { pthread_mutex_destroy(&mutex->handle); }
void kiln_mutex_lock(kiln_mutex *mutex) { pthread_mutex_lock(&mutex->handle); }
void kiln_mutex_unlock(kiln_mutex *mutex) { pthread_mutex_unlock(&mutex->handle); }

void kiln_condition_init(kiln_condition *condition) {
  *condition = (kiln_condition){PTHREAD_COND_INITIALIZER};
}

void kiln_condition_destroy(kiln_condition *condition) { pthread_cond_destroy(&condition->handle); }

void kiln_condition_wait(kiln_condition *condition, kiln_mutex *mutex) {
  pthread_cond_wait(&condition->handle, &mutex->handle);
}

void kiln_condition_wait_until(kiln_condition *condition, kiln_mutex *mutex, uint64_t at_ns) {
  const struct timespec at = {(time_t)(at_ns / 1000000000), (long)(at_ns % 1000000000)};
  pthread_cond_clockwait(&condition->handle, &mutex->handle, CLOCK_MONOTONIC, &at);
}

void kiln_condition_signal(kiln_condition *condition) { pthread_cond_signal(&condition->handle); }

void kiln_condition_broadcast(kiln_condition *condition) {
  pthread_cond_broadcast(&condition->handle);
}

static void *enter(void *argument) {
  const kiln_thread *thread = argument;
  thread->body(thread->argument);
  return NULL;
}

kiln_status *kiln_thread_start(kiln_thread *thread, const char *name, void (*body)(void *),
                               void *argument) {
  thread->body = body;
  thread->argument = argument;
  /* A thread inherits its creator's mask. Faults stay open, so that crash handlers still run. */
  static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGPROF};
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (size_t i = 0; i < KILN_COUNT(faults); i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const int error = pthread_create(&thread->handle, NULL, enter, thread);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (error) {
    char reason[128];
    return kiln_errorf(KILN_RESOURCE_EXHAUSTED, "cannot start a thread: %s",
                       strerror_r(error, reason, sizeof reason));
  }
  pthread_setname_np(thread->handle, name);
  return NULL;
}

kiln_status *kiln_thread_bind(kiln_thread *thread, const kiln_cpu_set *cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (size_t i = 0; i < cpus->count; i++) CPU_SET((size_t)cpus->cpus[i], &mask);
  if (!pthread_setaffinity_np(thread->handle, sizeof mask, &mask)) return NULL;
  return kiln_invalid("this process may not use CPU %d or any other of its set", cpus->cpus[0]);
}

void kiln_thread_join(kiln_thread *thread) { pthread_join(thread->handle, NULL); }

void kiln_thread_yield(void) { sched_yield(); }

uint64_t kiln_thread_id(void) {
  static _Thread_local uint64_t id; /* saves a system call */
  if (!id) id = (uint64_t)gettid();
  return id;
}
