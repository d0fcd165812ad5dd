/* The engine "openvino": compiling and running on its CPU device. */
#include <algorithm>
#include <chrono>
#include <mutex>
#include <openvino/core/version.hpp>

#include "common/error.h"
#include "read.h"

namespace kiln_openvino {
namespace {

/* Never destroyed: the process may end while another thread runs a model. */
ov::Core *core;

struct Compiled;

/* Holds a run's outputs, and then waits for another run. */
struct Request {
  std::weak_ptr<Compiled> home;
  ov::InferRequest infer;
  std::vector<std::vector<kiln_string>> strings; /* by output */
};

struct Compiled {
  ov::CompiledModel model;
  bool has_one_thread = false;
  std::mutex lock; /* for `idle` */
  std::vector<std::unique_ptr<Request>> idle;
};

/* If shapes vary, a run that fails leaves its shapes in the layers that it reached, and later runs
 * then fail or answer wrongly. So such a run borrows a compiled copy that no other is using, and
 * gives it back only if all went well. With fixed shapes, all runs share one. */
struct Model {
  Model() = default;
  Model(const Model &) = delete;
  ~Model() { plugin_signature_free(&signature); }

  plugin_signature signature = {};
  bool has_state = false;
  std::shared_ptr<const ov::Model> varying; /* null if its shapes are fixed */
  ov::AnyMap properties;
  std::mutex lock; /* for `copies` */
  std::vector<std::shared_ptr<Compiled>> copies;
};

constexpr size_t most_idle_requests = 64;

/* Its messages begin with places in its own source. */
std::string without_places(const std::string &message) {
  std::istringstream lines(message);
  std::string kept;
  for (std::string line; std::getline(lines, line);)
    if (line.rfind("Exception from ", 0) != 0) kept += line + "\n";
  return kept;
}

template <typename Work>
bool guarded(kiln_plugin_error *error, const Work &work) {
  try {
    work();
    return true;
  } catch (const Refusal &refusal) {
    return plugin_fail(error, refusal.code, "%s", refusal.what());
  } catch (const std::bad_alloc &) {
    return plugin_out_of_memory(error);
  } catch (const std::exception &fault) {
    return plugin_fail(error, KILN_INVALID_ARGUMENT, "%s", without_places(fault.what()).c_str());
  } catch (...) {
    return plugin_fail(error, KILN_INTERNAL, "it threw an unknown exception");
  }
}

ov::AnyMap properties(int runs, int threads) {
  return {
      ov::hint::performance_mode(ov::hint::PerformanceMode::LATENCY),
      ov::num_streams(runs), /* each has one run at a time, and its share of the threads */
      ov::inference_num_threads(runs * threads),
      ov::hint::enable_hyper_threading(true), /* or it may use fewer threads than it is given */
      ov::hint::enable_cpu_pinning(false),    /* it would pin the calling thread too */
      ov::hint::inference_precision(ov::element::f32),
      ov::hint::kv_cache_precision(ov::element::f32),
      ov::hint::dynamic_quantization_group_size(0),
      ov::enable_profiling(true), /* cannot be set for one run; it reads the clock twice a layer */
  };
}

std::shared_ptr<Compiled> compile(const std::shared_ptr<const ov::Model> &graph,
                                  const ov::AnyMap &properties) {
  auto compiled = std::make_shared<Compiled>();
  compiled->model = core->compile_model(graph, "CPU", properties);
  compiled->has_one_thread = compiled->model.get_property(ov::inference_num_threads) == 1;
  compiled->idle.reserve(most_idle_requests);
  return compiled;
}

bool load(const kiln_plugin_settings *settings, const kiln_plugin_source *source, void **out,
          kiln_plugin_error *error) {
  return guarded(error, [&] {
    auto model = std::make_unique<Model>();
    std::shared_ptr<ov::Model> graph = read_model(*core, *source);
    Ports::settle(graph, *source, model->signature);
    model->has_state = !graph->get_variables().empty();
    if (graph->is_dynamic()) model->varying = graph;
    model->properties = properties(model->varying ? 1 : settings->runs, settings->threads);
    model->copies = {compile(graph, model->properties)};
    *out = model.release();
  });
}

const kiln_signature *signature(void *model, size_t index) {
  return index ? nullptr : &static_cast<Model *>(model)->signature.view;
}

/* The CPU device computes with 32 bits, and would cut a wider number short. */
template <typename Integer>
void check_range(const kiln_tensor &tensor) {
  const auto *values = static_cast<const Integer *>(tensor.data);
  for (size_t i = 0; i < tensor.bytes / sizeof *values; i++)
    if (values[i] > INT32_MAX || int64_t(values[i]) < INT32_MIN)
      throw Refusal(KILN_INVALID_ARGUMENT, "input '" + std::string(tensor.name) + "' holds " +
                                               std::to_string(values[i]) +
                                               ", but it computes with 32-bit integers");
}

void check_input(const kiln_tensor &tensor) {
  if (tensor.type == KILN_INT64) check_range<int64_t>(tensor);
  if (tensor.type == KILN_UINT64) check_range<uint64_t>(tensor);
  if (tensor.type == KILN_UINT32) check_range<uint32_t>(tensor);
}

ov::Tensor wrap(const kiln_tensor &tensor) {
  const ov::Shape shape(tensor.shape, tensor.shape + tensor.rank);
  if (tensor.type != KILN_STRING && tensor.bytes)
    return {their_type(tensor.type), shape, tensor.data};
  ov::Tensor copy(their_type(tensor.type), shape);
  const auto *strings = static_cast<const kiln_string *>(tensor.data);
  for (size_t i = 0; i < tensor.bytes / sizeof *strings; i++)
    copy.data<std::string>()[i].assign(strings[i].data, strings[i].size);
  return copy;
}

kiln_tensor unwrap(ov::Tensor tensor, std::vector<kiln_string> &strings) {
  const ov::Shape &shape = tensor.get_shape();
  if (shape.size() > KILN_MAX_RANK)
    throw Refusal(KILN_UNIMPLEMENTED, "an output has too many axes");
  kiln_tensor out = {nullptr, our_type(tensor.get_element_type()), int(shape.size())};
  std::copy(shape.begin(), shape.end(), out.shape);
  if (out.type != KILN_STRING) {
    out.bytes = tensor.get_byte_size();
    out.data = out.bytes ? tensor.data() : nullptr;
    return out;
  }
  strings.resize(tensor.get_size());
  const std::string *theirs = strings.empty() ? nullptr : tensor.data<std::string>();
  for (size_t i = 0; i < strings.size(); i++) strings[i] = {theirs[i].data(), theirs[i].size()};
  out.data = strings.data();
  out.bytes = strings.size() * sizeof(kiln_string);
  return out;
}

using Info = ov::ProfilingInfo;

/* Such a node is listed after the one that it became part of. */
bool is_fused(const Info &info) { return info.exec_type == "undef"; }
bool is_layer(const Info &info) {
  return !is_fused(info) && info.exec_type.rfind("unknown", 0) != 0;
}
/* It rounds down to whole microseconds. */
double mean_time(const Info &info) { return double(info.real_time.count()) + 0.5; }

/* It keeps only each layer's mean over all runs, so this run's time is shared out by those. */
void report_layers(const ov::InferRequest &request, std::chrono::nanoseconds took,
                   const kiln_plugin_call &call) {
  const std::vector<Info> infos = request.get_profiling_info();
  double total = 0;
  for (const Info &info : infos) total += is_layer(info) ? mean_time(info) : 0;
  uint64_t start_ns = 0;
  std::vector<const char *> sources;
  for (auto info = infos.begin(); info != infos.end(); ++info) {
    if (!is_layer(*info)) continue;
    sources = {info->node_name.c_str()};
    for (auto next = info + 1; next != infos.end() && is_fused(*next); ++next)
      sources.push_back(next->node_name.c_str());
    const std::string &kernel = info->exec_type; /* such as "brgconv_avx512_1x1_f32" */
    kiln_layer layer = {sources[0], info->node_type.c_str(), sources.data(), sources.size()};
    layer.kernel = kernel.c_str();
    layer.precision = layer.kernel + (kernel.rfind('_') + 1);
    for (const char *isa : {"sse42", "avx2", "avx512", "amx"})
      if (kernel.find(isa) != kernel.npos) layer.isa = isa;
    layer.start_ns = start_ns;
    layer.duration_ns = uint64_t(mean_time(*info) / total * double(took.count()));
    call.report(call.user, &layer);
    start_ns += layer.duration_ns;
  }
}

/* Null if there is none. */
template <typename Pointer>
Pointer take_last(std::mutex &lock, std::vector<Pointer> &list) {
  const std::lock_guard<std::mutex> held(lock);
  if (list.empty()) return nullptr;
  Pointer last = std::move(list.back());
  list.pop_back();
  return last;
}

std::shared_ptr<Compiled> borrow_copy(Model &model) {
  if (!model.varying) return model.copies.front();
  std::shared_ptr<Compiled> copy = take_last(model.lock, model.copies);
  return copy ? copy : compile(model.varying, model.properties);
}

void give_back(Model &model, const std::shared_ptr<Compiled> &copy) {
  if (!model.varying) return;
  const std::lock_guard<std::mutex> held(model.lock);
  model.copies.push_back(copy);
}

std::unique_ptr<Request> take_request(const std::shared_ptr<Compiled> &compiled) {
  std::unique_ptr<Request> request = take_last(compiled->lock, compiled->idle);
  if (request) return request;
  request = std::make_unique<Request>(Request{compiled, compiled->model.create_infer_request()});
  request->strings.resize(compiled->model.outputs().size());
  return request;
}

/* On one thread, infer() swallows every error, and leaves an earlier run's outputs in place. */
void compute(const Compiled &compiled, ov::InferRequest &infer) {
  if (compiled.has_one_thread) {
    infer.start_async();
    infer.wait();
  } else {
    infer.infer();
  }
}

bool run(void *handle, kiln_plugin_call *call, kiln_plugin_error *error) {
  Model &model = *static_cast<Model *>(handle);
  return guarded(error, [&] {
    std::for_each_n(call->inputs, model.signature.view.input_count, check_input);
    const std::shared_ptr<Compiled> compiled = borrow_copy(model);
    std::unique_ptr<Request> request = take_request(compiled);
    ov::InferRequest &infer = request->infer;
    if (model.has_state) infer.reset_state(); /* or one caller's data would reach the next */
    for (size_t i = 0; i < model.signature.view.input_count; i++)
      infer.set_tensor(compiled->model.inputs()[i], wrap(call->inputs[i]));
    const auto start = std::chrono::steady_clock::now();
    compute(*compiled, infer);
    if (call->report) report_layers(infer, std::chrono::steady_clock::now() - start, *call);
    for (size_t i = 0; i < model.signature.view.output_count; i++)
      if (call->wanted[i])
        call->outputs[i] =
            unwrap(infer.get_tensor(compiled->model.outputs()[i]), request->strings[i]);
    give_back(model, compiled);
    call->holder = request.release();
  });
}

void release_outputs(void *, void *holder) {
  std::unique_ptr<Request> request(static_cast<Request *>(holder));
  const std::shared_ptr<Compiled> home = request->home.lock();
  if (!home) return;
  const std::lock_guard<std::mutex> held(home->lock);
  if (home->idle.size() < most_idle_requests) home->idle.push_back(std::move(request));
}

void release(void *model) { delete static_cast<Model *>(model); }

}  // namespace
}  // namespace kiln_openvino

const kiln_plugin *kiln_plugin_entry(kiln_plugin_error *error) {
  using namespace kiln_openvino;
  static const char *const formats[] = {"openvino", "onnx", "graphdef", "savedmodel", nullptr};
  static const kiln_model_provider models = {formats,         load,   signature, run,
                                             release_outputs, release};
  static char library[64];
  static const kiln_plugin plugin = {KILN_PLUGIN_ABI, "openvino", library, &models};
  const bool works = guarded(error, [] {
    const std::string build = ov::get_openvino_version().buildNumber;
    snprintf(library, sizeof library, "OpenVINO %s", build.substr(0, build.find('-')).c_str());
    core = new ov::Core;
    core->set_property(ov::enable_mmap(false)); /* a mapped file may be overwritten */
  });
  return works ? &plugin : nullptr;
}
