#include "onednn/threads.h"

#include <dnnl_threadpool.h>

#include <dnnl_threadpool_iface.hpp>

namespace {

thread_local bool is_in_part;

class borrowed_threads final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  ~borrowed_threads() override { dnnl_stream_destroy(stream_); }

  dnnl_status_t borrow(const kiln_plugin_work *work, int threads, dnnl_engine_t engine) {
    work_ = work;
    threads_ = threads;
    return stream_ ? dnnl_success : dnnl_threadpool_interop_stream_create(&stream_, engine, this);
  }
  dnnl_stream_t stream() const { return stream_; }

  int get_num_threads() const override { return threads_; }
  bool get_in_parallel() const override { return is_in_part; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)> &body) override {
    loop parts = {body, count};
    if (work_ && !is_in_part)
      work_->parallel(work_, static_cast<size_t>(count), run_part, &parts);
    else
      for (int i = 0; i < count; i++) body(i, count);
  }

 private:
  struct loop {
    const std::function<void(int, int)> &body;
    int count;
  };

  static void run_part(void *user, size_t index) {
    const auto *parts = static_cast<const loop *>(user);
    is_in_part = true;
    parts->body(static_cast<int>(index), parts->count);
    is_in_part = false;
  }

  const kiln_plugin_work *work_ = nullptr;
  int threads_ = 1;
  dnnl_stream_t stream_ = nullptr;
};

}  // namespace

dnnl_status_t onednn_execute_on(const kiln_plugin_work *work, int threads, dnnl_engine_t engine,
                                const_dnnl_primitive_t primitive, int count,
                                const dnnl_exec_arg_t *arguments) {
  thread_local borrowed_threads pool;
  dnnl_status_t status = dnnl_threadpool_interop_set_max_concurrency(threads);
  if (!status) status = pool.borrow(work, threads, engine);
  return status ? status : dnnl_primitive_execute(primitive, pool.stream(), count, arguments);
}
