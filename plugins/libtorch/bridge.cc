/* The only translation unit that includes libtorch's headers, as they are slow to compile. */
#include "libtorch/bridge.h"

#include <ATen/Parallel.h>
#include <c10/core/InferenceMode.h>
#include <caffe2/serialize/file_adapter.h>
#include <caffe2/serialize/in_memory_adapter.h>
#include <torch/csrc/jit/ir/alias_analysis.h>
#include <torch/csrc/jit/ir/subgraph_matcher.h>
#include <torch/csrc/jit/passes/inline_fork_wait.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/passes/subgraph_rewrite.h>
#include <torch/csrc/jit/runtime/graph_iterator.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/import_read.h>
#include <torch/headeronly/version.h>

#include "common/error.h"
#include "libtorch/arguments.h"
#include "libtorch/results.h"

/* libtorch holds MKL and brings OpenMP, but has the headers of neither. */
extern "C" {
int MKL_Set_Num_Threads_Local(int threads);
void omp_set_num_threads(int threads);
uint64_t aoti_torch_abi_version(void);
}

namespace libtorch {
namespace {

namespace jit = torch::jit;
using file = std::shared_ptr<caffe2::serialize::ReadAdapterInterface>;

const libtorch_rewrite *engine_rewrites;

/* at::set_num_threads is for the whole process, but each model has a budget of its own. */
class thread_budget {
 public:
  explicit thread_budget(int threads)
      : openmp_(at::get_num_threads()), mkl_(MKL_Set_Num_Threads_Local(threads)) {
    omp_set_num_threads(threads);
  }
  ~thread_budget() {
    omp_set_num_threads(openmp_);
    MKL_Set_Num_Threads_Local(mkl_);
  }

 private:
  int openmp_, mkl_;
};

/* ---- Errors ---- */

/* The interpreter puts the cause after a traceback, which may be longer than an error has room for.
 */
std::string cause_in(const std::string &message) {
  const size_t trace = message.rfind("<--- HERE");
  for (const char *mark : {"Error: ", "Exception: "}) {
    const size_t found = message.find(mark, trace);
    if (found != std::string::npos) return message.substr(message.rfind('\n', found) + 1);
  }
  return message;
}

template <typename Work>
bool attempt(kiln_plugin_error *error, const Work &work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc &) {
    return plugin_out_of_memory(error);
  } catch (const c10::Error &failure) {
    return plugin_fail(error, KILN_INVALID_ARGUMENT, "%s", failure.what_without_backtrace());
  } catch (const std::exception &failure) {
    return plugin_fail(error, KILN_INVALID_ARGUMENT, "%s", cause_in(failure.what()).c_str());
  } catch (...) {
    return plugin_fail(error, KILN_INTERNAL, "libtorch failed without saying why");
  }
}

/* ---- Loading ---- */

void log(const kiln_plugin_settings &settings, kiln_log_level level, const std::string &line) {
  settings.log.write(settings.log.user, level, line.c_str());
}

IValue traced_examples(const file &archive) {
  caffe2::serialize::PyTorchStreamReader reader(archive);
  if (!reader.hasRecord("traced_inputs.pkl")) return {};
  const auto by_method =
      jit::readArchiveAndTensors("traced_inputs", "", "", {}, {}, at::kCPU, reader).toGenericDict();
  return by_method.contains("forward") ? by_method.at("forward") : IValue();
}

/* Freezing drops each detach(), so a tensor that is reshaped in place would take others with it. */
void check_that_freezing_is_safe(const jit::Module &module) {
  std::shared_ptr<jit::Graph> graph = module.get_method("forward").graph()->copy();
  jit::Inline(*graph);
  bool detaches = false, reshapes = false;
  jit::DepthFirstGraphNodeIterator nodes(graph);
  while (const jit::Node *node = nodes.next()) {
    detaches |= node->kind() == c10::aten::detach;
    if (const jit::Operator *op = node->maybeOperator())
      for (const at::Tag tag : op->getTags()) reshapes |= tag == at::Tag::inplace_view;
  }
  if (detaches && reshapes) throw std::runtime_error("it reshapes a tensor in place");
}

/* Freezing folds the weights into the graph, and so shows which state is left. */
jit::Module read_module(const kiln_plugin_settings &settings, const file &archive) {
  jit::Module module = jit::load(archive, at::kCPU);
  module.eval();
  kiln_plugin_error error;
  const auto freeze = [&] {
    check_that_freezing_is_safe(module);
    module = jit::freeze(module);
  };
  if (!attempt(&error, freeze))
    log(settings, KILN_LOG_WARNING,
        std::string("libtorch cannot freeze the model, so its runs take turns: ") + error.message);
  return module;
}

size_t rewrite(std::shared_ptr<jit::Graph> graph, const libtorch_rewrite *rewrites) {
  jit::SubgraphRewriter rewriter;
  for (; rewrites->pattern; rewrites++)
    rewriter.RegisterRewritePattern(rewrites->pattern, rewrites->replacement);
  size_t count = 0;
  rewriter.runOnGraph(graph, [&](const jit::Match &match, const auto &values) {
    const IValue weight =
        jit::toIValue(match.values_map.at(values.at("weight"))).value_or(IValue());
    const bool fits = weight.isTensor() && weight.toTensor().scalar_type() == at::kFloat &&
                      weight.toTensor().dim() == 2;
    count += fits;
    return fits;
  });
  return count;
}

/* Tensors from outside may all be one, so a new input stands for those in lists and dicts too. */
bool may_write_to_inputs(jit::Graph &graph) {
  const std::shared_ptr<jit::Graph> copy = graph.copy();
  const jit::Value *any = copy->addInput();
  return jit::AliasDb(copy).hasWriters(any);
}

/* Forks would run on threads beyond the budget. */
jit::Method prepare_forward(const kiln_plugin_settings &settings, const jit::Module &module) {
  jit::Method forward = module.get_method("forward");
  jit::InlineForkWait(forward.graph());
  if (!engine_rewrites) return forward;
  const size_t count = rewrite(forward.graph(), engine_rewrites);
  log(settings, count ? KILN_LOG_INFO : KILN_LOG_WARNING,
      "zentorch takes " + std::to_string(count) +
          " linear layers of the model, and PyTorch's own kernels the rest");
  return forward;
}

struct model {
  model(const kiln_plugin_settings &settings, const kiln_plugin_source &source, const file &archive)
      : threads(settings.threads),
        module(read_module(settings, archive)),
        forward(prepare_forward(settings, module)),
        keeps_state(forward.graph()->inputs().front()->hasUses()),
        copies_inputs(keeps_state || may_write_to_inputs(*forward.graph())),
        in(forward.function().getSchema(), traced_examples(archive), source),
        out(forward.graph()->outputs().front(), source.signature ? IValue() : try_example(),
            source),
        signature{"serving_default", in.inputs().data(), in.inputs().size(), out.outputs().data(),
                  out.outputs().size()} {}

  /* The file does not say what types the outputs have, but a trace's example can. None if not. */
  IValue try_example() const {
    const c10::InferenceMode inference;
    IValue returned;
    kiln_plugin_error ignored;
    attempt(&ignored, [&] {
      const auto example = keeps_state ? std::nullopt : in.make_example();
      if (example) returned = forward(*example);
    });
    return returned;
  }

  int threads;
  jit::Module module;
  jit::Method forward;
  bool keeps_state, copies_inputs;
  arguments in;
  results out;
  kiln_signature signature;
  std::mutex turn; /* of a model that keeps state */
};

bool load(const kiln_plugin_settings *settings, const kiln_plugin_source *source, void **out,
          kiln_plugin_error *error) {
  return attempt(error, [&] {
    using namespace caffe2::serialize;
    const thread_budget budget(settings->threads);
    *out =
        new model(*settings, *source,
                  source->path ? file(new FileAdapter(source->path))
                               : file(new MemoryReadAdapter(source->data, off_t(source->bytes))));
  });
}

const kiln_signature *signature(void *loaded, size_t index) {
  return index ? nullptr : &static_cast<model *>(loaded)->signature;
}

void release(void *loaded) { delete static_cast<model *>(loaded); }

/* ---- Running ---- */

void run_model(model &m, kiln_plugin_call &call) {
  const thread_budget budget(m.threads);
  const c10::InferenceMode inference;
  const auto turn = m.keeps_state ? std::unique_lock(m.turn) : std::unique_lock<std::mutex>();
  const std::vector<IValue> values = m.out.pick(m.forward(m.in.make(call.inputs, m.copies_inputs)));
  auto held = std::make_unique<holder>();
  for (size_t i = 0; i < values.size(); i++) {
    if (!call.wanted[i]) continue;
    if (values[i].isNone())
      throw std::invalid_argument(std::string("the model returned nothing for the output ") +
                                  m.signature.outputs[i].name);
    call.outputs[i] = held->hold(values[i], m.keeps_state, {call.inputs, m.signature.input_count});
  }
  call.holder = held.release();
}

bool run(void *loaded, kiln_plugin_call *call, kiln_plugin_error *error) {
  return attempt(error, [&] { run_model(*static_cast<model *>(loaded), *call); });
}

void release_outputs(void *, void *held) { delete static_cast<holder *>(held); }

}  // namespace
}  // namespace libtorch

const kiln_model_provider *libtorch_start(const libtorch_rewrite *rewrites,
                                          kiln_plugin_error *error) {
  using namespace libtorch;
  static const char *const formats[] = {"torchscript", nullptr};
  static const kiln_model_provider models = {formats,         load,   signature, run,
                                             release_outputs, release};
  const uint64_t version = aoti_torch_abi_version();
  const int major = uint8_t(version >> 56), minor = uint8_t(version >> 48);
  if (major != TORCH_VERSION_MAJOR || minor != TORCH_VERSION_MINOR) {
    plugin_fail(error, KILN_FAILED_PRECONDITION,
                "it needs PyTorch " TORCH_VERSION
                ", but this process has loaded %d.%d already, and can hold only one",
                major, minor);
    return nullptr;
  }
  engine_rewrites = rewrites;
  return &models;
}
