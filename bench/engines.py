"""The engines that are compared, each at its best settings for the latency of one float32 request.

To add a peer, write a function like these and list it in ENGINES. Each imports its own library,
so that a process holds only one engine.
"""

from collections.abc import Callable
from pathlib import Path

from zoo import Arrays

Runner = Callable[[Arrays], Arrays]
Loaded = tuple[Runner, str]  # with the engine's version


def load_kiln(path: Path, inputs: Arrays, threads: int) -> Loaded:
    import kiln

    context = kiln.Context(threads)
    return kiln.Model(path, context).run, f"{kiln.version()} ({context.isa})"


def load_onnxruntime(path: Path, inputs: Arrays, threads: int) -> Loaded:
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    for declared in onnx.load(path).graph.input:
        dims = declared.type.tensor_type.shape.dim
        for dim, size in zip(dims, inputs[declared.name].shape, strict=True):
            if dim.dim_param:
                options.add_free_dimension_override_by_name(dim.dim_param, size)
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(arrays: Arrays) -> Arrays:
        return dict(zip(names, session.run(names, arrays), strict=True))

    return run, onnxruntime.__version__


def load_openvino(path: Path, inputs: Arrays, threads: int) -> Loaded:
    import onnx
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than it is given
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    names = [output.name for output in onnx.load(path).graph.output]

    def run(arrays: Arrays) -> Arrays:
        outputs = request.infer(arrays, share_inputs=True, share_outputs=True)
        return {name: outputs[name] for name in names}

    return run, openvino.__version__.split("-")[0]


def load_tensorflow(path: Path, inputs: Arrays, threads: int) -> Loaded:
    import tensorflow as tf
    from tensorflow.core.protobuf import config_pb2

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    # A session is what TensorFlow Serving calls, and costs less per input than eager tensors do.
    session = tf.compat.v1.Session(graph=tf.Graph())
    saved = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
    signature = saved.signature_def["serving_default"]
    options = config_pb2.CallableOptions(
        feed=[signature.inputs[name].name for name in inputs],
        fetch=[output.name for output in signature.outputs.values()],
    )
    call = session._make_callable_from_options(options)

    def run(arrays: Arrays) -> Arrays:
        return dict(zip(signature.outputs, call(*arrays.values()), strict=True))

    return run, tf.__version__


KILN, REFERENCE = "Kiln", "ONNX Runtime"
ENGINES: dict[str, Callable[[Path, Arrays, int], Loaded]] = {
    KILN: load_kiln,
    REFERENCE: load_onnxruntime,
    "OpenVINO": load_openvino,
}
# These read no ONNX file.
OTHER_ENGINES = {"TensorFlow": load_tensorflow}
