#include "net/loop.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A uv_async_t would spin here until its sender had returned, which on a shared core it cannot. */
static void run_posted(uv_poll_t *wake, int status, int events) {
  (void)status;
  (void)events;
  kiln_loop *loop = wake->data;
  eventfd_read(loop->wake_fd, &(eventfd_t){0});
  kiln_mutex_lock(&loop->lock);
  kiln_task *task = loop->first;
  loop->first = NULL;
  loop->tail = &loop->first;
  kiln_mutex_unlock(&loop->lock);
  for (kiln_task *next; task; task = next) {
    next = task->next;
    task->run(task->argument);
  }
}

kiln_status *kiln_loop_init(kiln_loop *loop) {
  *loop = (kiln_loop){.thread = uv_thread_self(), .tail = &loop->first};
  loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  int error = loop->wake_fd < 0 ? -errno : uv_loop_init(&loop->uv);
  if (!error && (error = uv_poll_init(&loop->uv, &loop->wake, loop->wake_fd)))
    uv_loop_close(&loop->uv);
  if (error && loop->wake_fd >= 0) close(loop->wake_fd);
  if (error) return kiln_errorf(KILN_UNAVAILABLE, "no event loop: %s", uv_strerror(error));
  loop->wake.data = loop;
  uv_poll_start(&loop->wake, UV_READABLE, run_posted);
  uv_unref((uv_handle_t *)&loop->wake);
  kiln_mutex_init(&loop->lock);
  STAILQ_INIT(&loop->blocking);
  return NULL;
}

static void close_handle(uv_handle_t *handle, void *unused) {
  (void)unused;
  if (!uv_is_closing(handle)) uv_close(handle, NULL);
}

void kiln_loop_run(kiln_loop *loop) {
  uv_run(&loop->uv, UV_RUN_DEFAULT);
  uv_walk(&loop->uv, close_handle, NULL);
  uv_run(&loop->uv, UV_RUN_DEFAULT);
  uv_loop_close(&loop->uv);
  while (loop->posting) kiln_thread_yield(); /* the last task may have ended before its post */
  close(loop->wake_fd);
  kiln_mutex_destroy(&loop->lock);
}

bool kiln_loop_is_current(const kiln_loop *loop) {
  const uv_thread_t self = uv_thread_self();
  return uv_thread_equal(&self, &loop->thread);
}

void kiln_loop_post(kiln_loop *loop, kiln_task *task) {
  task->next = NULL;
  loop->posting++;
  kiln_mutex_lock(&loop->lock);
  const bool is_first = !loop->first;
  *loop->tail = task;
  loop->tail = &task->next;
  kiln_mutex_unlock(&loop->lock);
  if (is_first) eventfd_write(loop->wake_fd, 1);
  loop->posting--;
}
