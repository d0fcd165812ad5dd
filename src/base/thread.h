/* Threads, and the means to wait for them. */
#ifndef KILN_BASE_THREAD_H
#define KILN_BASE_THREAD_H

#include <pthread.h>

#include "base/status.h"

typedef struct kiln_mutex {
  pthread_mutex_t handle;
} kiln_mutex;

void kiln_mutex_init(kiln_mutex *mutex);
void kiln_mutex_destroy(kiln_mutex *mutex);
void kiln_mutex_lock(kiln_mutex *mutex);
void kiln_mutex_unlock(kiln_mutex *mutex);

typedef struct kiln_condition {
  pthread_cond_t handle;
} kiln_condition;

void kiln_condition_init(kiln_condition *condition);
void kiln_condition_destroy(kiln_condition *condition);
/* May return early, so wait in a loop. */
void kiln_condition_wait(kiln_condition *condition, kiln_mutex *mutex);
/* The same, but no later than `at_ns` by kiln_now_ns. */
void kiln_condition_wait_until(kiln_condition *condition, kiln_mutex *mutex, uint64_t at_ns);
void kiln_condition_signal(kiln_condition *condition);
void kiln_condition_broadcast(kiln_condition *condition);

typedef struct kiln_thread {
  pthread_t handle;
  void (*body)(void *);
  void *argument;
} kiln_thread;

/* `*thread` must stay in place until it is joined. The thread takes no asynchronous signals.
 * `name`, of at most 15 bytes, shows in debuggers. */
kiln_status *kiln_thread_start(kiln_thread *thread, const char *name, void (*body)(void *),
                               void *argument);
/* Keeps the thread on these CPUs from now on. */
kiln_status *kiln_thread_bind(kiln_thread *thread, const kiln_cpu_set *cpus);
void kiln_thread_join(kiln_thread *thread);
/* Offers this core to any other thread that is ready. */
void kiln_thread_yield(void);
/* The system's number for this thread. */
uint64_t kiln_thread_id(void);

/* One turn of a busy wait. */
static inline void kiln_spin_pause(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

#endif
