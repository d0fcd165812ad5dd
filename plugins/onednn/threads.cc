#include "onednn/threads.h"

#include <dnnl_threadpool.h>

#include <dnnl_threadpool_iface.hpp>

namespace {

thread_local bool is_in_part;

class borrowed_threads final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  borrowed_threads(const kiln_plugin_work *work, int threads) : work_(work), threads_(threads) {}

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

  const kiln_plugin_work *work_;
  int threads_;
};

}  // namespace

dnnl_status_t onednn_execute_on(const kiln_plugin_work *work, int threads, dnnl_engine_t engine,
                                const_dnnl_primitive_t primitive, int count,
                                const dnnl_exec_arg_t *arguments) {
  borrowed_threads pool(work, threads);
  dnnl_stream_t stream = nullptr;
  dnnl_status_t status = dnnl_threadpool_interop_set_max_concurrency(threads);
  if (!status) status = dnnl_threadpool_interop_stream_create(&stream, engine, &pool);
  if (status) return status;
  status = dnnl_primitive_execute(primitive, stream, count, arguments);
  dnnl_stream_destroy(stream);
  return status;
}
