"""The engines that are compared, each at its best settings for float32.

To add a peer, write a function like these and list it in ENGINES. Each imports its own library,
so that a process holds only one engine.
"""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zoo import Arrays, cached

Runner = Callable[[Arrays], Arrays]
Loaded = tuple[Runner, str]  # with the engine's version


@dataclass(frozen=True)
class Options:
    free_shapes: bool = False  # otherwise a peer is told the inputs' shapes when it loads
    callers: int = 1  # threads that call at once
    cache: Path | None = None  # a folder in which the engine may keep what it has prepared
    plugin: str = ""  # the engine that Kiln is asked for; its library takes the same settings


PLAIN = Options()


def load_kiln(path: Path, inputs: Arrays, threads: int, options: Options = PLAIN) -> Loaded:
    import kiln

    os.environ["KILN_WEIGHT_CACHE"] = str(options.cache or "off")
    context = kiln.Context(threads)
    model = kiln.Model(path, context, engine=options.plugin)

    def run_by_position(arrays: Arrays) -> Arrays:
        return model.run({f"input__{i}": array for i, array in enumerate(arrays.values())})

    is_pytorch = model.format in ("torchscript", "pt2")
    return run_by_position if is_pytorch else model.run, f"{kiln.version()} ({context.isa})"


def load_onnxruntime(path: Path, inputs: Arrays, threads: int, options: Options = PLAIN) -> Loaded:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = max(threads // options.callers, 1)
    settings.log_severity_level = 3
    if not options.free_shapes:
        import onnx

        for declared in onnx.load(path).graph.input:
            dims = declared.type.tensor_type.shape.dim
            for dim, size in zip(dims, inputs[declared.name].shape, strict=True):
                if dim.dim_param:
                    settings.add_free_dimension_override_by_name(dim.dim_param, size)
    if options.cache and (saved := options.cache / "model.onnx").exists():
        path = saved
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    elif options.cache:
        settings.optimized_model_filepath = str(saved)
        set_entry = settings.add_session_config_entry
        set_entry("session.optimized_model_external_initializers_file_name", "weights")
        set_entry("session.save_external_prepacked_constant_initializers", "1")
    session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(arrays: Arrays) -> Arrays:
        return dict(zip(names, session.run(names, arrays), strict=True))

    return run, onnxruntime.__version__


def load_openvino(path: Path, inputs: Arrays, threads: int, options: Options = PLAIN) -> Loaded:
    import openvino

    core = openvino.Core()
    settings = {
        "PERFORMANCE_HINT": "LATENCY" if options.callers == 1 else "THROUGHPUT",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than it is given
        "KV_CACHE_PRECISION": "f32",
    }
    if options.cache:
        core.set_property({"CACHE_DIR": str(options.cache)})
    model: Any = path
    if not options.free_shapes:
        model = core.read_model(path)
        for port in model.inputs:  # TensorFlow's are called "name:0"
            port.get_tensor().add_names({port.any_name.removesuffix(":0")})
        model.reshape({name: list(array.shape) for name, array in inputs.items()})
    compiled = core.compile_model(model, "CPU", settings)
    names = [port.any_name.removesuffix(":0") for port in compiled.outputs]
    caller = threading.local()
    # The next call overwrites shared outputs, so they suit only a call that is repeated.
    share = options.callers == 1 and not options.free_shapes

    def run(arrays: Arrays) -> Arrays:
        if not hasattr(caller, "request"):
            caller.request = compiled.create_infer_request()
        outputs = caller.request.infer(arrays, share_inputs=True, share_outputs=share)
        return dict(zip(names, outputs.values(), strict=True))

    return run, openvino.__version__.split("-")[0]


def load_tensorflow(path: Path, inputs: Arrays, threads: int, options: Options = PLAIN) -> Loaded:
    import tensorflow as tf
    from tensorflow.core.protobuf import config_pb2

    tf.get_logger().setLevel("ERROR")
    config = config_pb2.ConfigProto(
        intra_op_parallelism_threads=threads,
        inter_op_parallelism_threads=-1 if options.plugin else threads,  # -1: the caller's own
    )
    # A session is what TensorFlow Serving calls, and costs less per input than eager tensors do.
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    saved = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
    signature = saved.signature_def["serving_default"]
    names = sorted(signature.outputs)
    ends = config_pb2.CallableOptions(
        feed=[signature.inputs[name].name for name in inputs],
        fetch=[signature.outputs[name].name for name in names],
    )
    call = session._make_callable_from_options(ends)

    def run(arrays: Arrays) -> Arrays:
        return dict(zip(names, call(*arrays.values()), strict=True))

    return run, tf.__version__


def load_torchscript(path: Path, inputs: Arrays, threads: int, options: Options = PLAIN) -> Loaded:
    import torch
    from torch.jit._serialization import load

    torch.set_num_threads(threads)
    module = load(str(path)).eval()  # type: ignore[no-untyped-call]

    def run(arrays: Arrays) -> Arrays:
        with torch.inference_mode():
            made = module(*map(torch.from_numpy, arrays.values()))
        outputs = [made] if isinstance(made, torch.Tensor) else made
        return {f"output__{i}": tensor.numpy() for i, tensor in enumerate(outputs)}

    return run, torch.__version__.split("+")[0]


def compiled_for(path: Path, inputs: Arrays, threads: int, compiler: str, suffix: str) -> Path:
    """Where a peer keeps the code that it makes for this CPU, which suits only one thread count."""
    shapes = "-".join("x".join(map(str, array.shape)) for array in inputs.values())
    return path.with_name(f"{path.stem}.{compiler}-{threads}-{shapes}{suffix}")


def load_pytorch(path: Path, inputs: Arrays, threads: int, options: Options = PLAIN) -> Loaded:
    """AOTInductor with zentorch's pass: torch.compile's code, without Python between the layers."""
    import torch
    import zentorch
    from torch import _inductor

    def compile_to(package: Path) -> None:
        example = tuple(map(torch.from_numpy, inputs.values()))
        program = torch.export.export(torch.export.load(path).module(), example)
        settings = {
            "freezing": True,
            "cpp.dynamic_threads": True,
            "joint_custom_post_pass": zentorch.export_optimize_pass,
        }
        _inductor.aoti_compile_and_package(
            program, package_path=str(package), inductor_configs=settings
        )

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    package = compiled_for(path, inputs, threads, f"zentorch-{zentorch.__version__}", ".pt2")
    model = _inductor.aoti_load_package(str(cached(package, compile_to))).loader

    def run(arrays: Arrays) -> Arrays:
        outputs = model.run([torch.from_numpy(array) for array in arrays.values()])
        return {f"output__{i}": tensor.numpy() for i, tensor in enumerate(outputs)}

    return run, f"{torch.__version__.split('+')[0]} with zentorch {zentorch.__version__}"


def load_tvm(path: Path, inputs: Arrays, threads: int, options: Options = PLAIN) -> Loaded:
    """For a model with one output. Its operators are fused, but not tuned."""
    import onnx
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    def compile_to(library: Path) -> None:
        shapes = {name: list(array.shape) for name, array in inputs.items()}
        cpu = tvm.target.codegen.llvm_get_system_cpu()
        target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": threads})
        options = {"total_trials": 0, "target": target, "work_dir": str(library.parent)}
        pipeline = relax.get_pipeline("static_shape_tuning", **options)
        module = pipeline(from_onnx(onnx.load(path), shapes))
        tvm.compile(module, target).export_library(str(library))

    library = compiled_for(path, inputs, threads, f"tvm-{tvm.__version__}", ".so")
    cached(library, compile_to)
    main = relax.VirtualMachine(tvm.runtime.load_module(str(library)), tvm.cpu())["main"]

    def run(arrays: Arrays) -> Arrays:
        return {"output": main(*map(tvm.runtime.tensor, arrays.values())).numpy()}

    return run, tvm.__version__


@dataclass(frozen=True)
class Engine:
    load: Callable[[Path, Arrays, int, Options], Loaded]
    venv: str | None = None  # one of its own in the cache, where its pins clash with the tests'
    environment: dict[str, str] = field(default_factory=dict)


# The frameworks allocate each tensor anew, so they are faster if malloc keeps what they free.
KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3"}
ZENDNN = {"TF_ENABLE_ZENDNN_OPTS": "1", "TF_ENABLE_ONEDNN_OPTS": "0"}

KILN, ORT, OPENVINO = "Kiln", "ONNX Runtime", "OpenVINO"
PYTORCH, TENSORFLOW, ZENTF, TVM = "PyTorch", "TensorFlow", "TensorFlow with zentf", "TVM untuned"
TORCHSCRIPT = "TorchScript"
ENGINES = {
    KILN: Engine(load_kiln),
    ORT: Engine(load_onnxruntime),
    OPENVINO: Engine(load_openvino),
    PYTORCH: Engine(load_pytorch, "zentorch-venv", KEEP_PAGES),
    TORCHSCRIPT: Engine(load_torchscript, None, KEEP_PAGES),
    TENSORFLOW: Engine(load_tensorflow, None, KEEP_PAGES | QUIET),
    ZENTF: Engine(load_tensorflow, "zentf-venv", KEEP_PAGES | QUIET | ZENDNN),
    TVM: Engine(load_tvm, "tvm-venv"),
}
