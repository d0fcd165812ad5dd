"""Batching, the cache, ensembles, sequences, streams, shared memory and deadlines, all at once,
while versions are swapped. The other files take them one at a time."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from onnx_text import parse
from scheduling import Callers, inputs_of
from sequence_models import digit, digits, sequence_config
from serving import serve_repository, write_files
from streaming import mark, open_stream

ROUNDS = 100
REGION_BYTES = 1 << 20
CACHED = "response_cache { enable: true }\n"


def scale(factor):
    return parse(18, "(float[n, m] x) => (float[n, m] y) { y = Mul(x, k) }", k=np.float32(factor))


def chain(first, second):
    return f"""platform: "ensemble" max_batch_size: 4 {CACHED}
        input {{ name: "x" data_type: TYPE_FP32 dims: [-1] }}
        output {{ name: "y" data_type: TYPE_FP32 dims: [-1] }}
        ensemble_scheduling {{
          step {{ model_name: "{first}"
            input_map {{ key: "x" value: "x" }} output_map {{ key: "y" value: "t" }} }}
          step {{ model_name: "{second}"
            input_map {{ key: "x" value: "t" }} output_map {{ key: "y" value: "y" }} }}
        }}"""


FACTORS = {"double": 2, "triple": 3, "sixfold": 6, "nested": 12}
FILES = {
    "double/1/model.onnx": scale(2),
    "double/config.pbtxt": CACHED
    + """max_batch_size: 8
        dynamic_batching { max_queue_delay_microseconds: 1000 preserve_ordering: true }""",
    "triple/1/model.onnx": scale(3),
    "triple/config.pbtxt": "max_batch_size: 8 dynamic_batching {}",
    "sixfold/config.pbtxt": chain("double", "triple"),
    "nested/config.pbtxt": chain("sixfold", "double"),
    "digits/1/model.onnx": digits(),
    "digits/config.pbtxt": sequence_config(rows=ROUNDS),  # a sequence that is left keeps its slot
    "doubled_digits/config.pbtxt": chain("double", "digits"),
}


def question(rng):
    """A model, its input and its answer. There are few, so that the cache sees some again."""
    model = rng.choice(list(FACTORS))
    rows, width = rng.randint(1, 3), rng.choice([1, 3, 3, 9000])
    x = np.arange(rows * width, dtype=np.float32).reshape(rows, width) + rng.randrange(3)
    return model, x, x * FACTORS[model]


def call_plainly(server, protocol):
    rng, callers = random.Random(protocol), Callers(server, protocol)
    with callers.client() as client:
        for _ in range(ROUNDS):
            model, x, y = question(rng)
            result = client.infer(model, inputs_of(callers.module, {"x": x}))
            np.testing.assert_array_equal(result.as_numpy("y"), y)


def call_impatiently(server):
    rng, callers = random.Random(1), Callers(server, "grpc")
    with callers.client() as client:
        for _ in range(ROUNDS):
            model, x, y = question(rng)
            inputs = inputs_of(callers.module, {"x": x})
            try:
                result = client.infer(model, inputs, client_timeout=rng.uniform(0.0002, 0.004))
                np.testing.assert_array_equal(result.as_numpy("y"), y)
            except InferenceServerException as error:
                assert error.status() == "StatusCode.DEADLINE_EXCEEDED", error


def call_in_place(server, protocol):
    rng, callers = random.Random(2), Callers(server, protocol)
    key = f"/kiln-test-combined-{os.getpid()}-{protocol}"
    with open(f"/dev/shm{key}", "xb+", buffering=0) as file, callers.client() as client:
        try:
            file.truncate(REGION_BYTES)
            client.register_system_shared_memory(protocol, key, REGION_BYTES)
        finally:
            os.unlink(file.name)
        for _ in range(ROUNDS):
            model, x, y = question(rng)
            os.pwrite(file.fileno(), x.tobytes(), 0)
            tensor = callers.module.InferInput("x", list(x.shape), "FP32")
            output = callers.module.InferRequestedOutput("y")
            for item in (tensor, output):
                item.set_shared_memory(protocol, x.nbytes)
            client.infer(model, [tensor], outputs=[output])
            assert os.pread(file.fileno(), x.nbytes, 0) == y.tobytes()


def call_on_streams(server):
    """Every other stream is left before all its answers have come."""
    rng = random.Random(3)
    for sequence in range(1, ROUNDS // 4):
        with open_stream(server) as stream:
            answers, number = [], 0
            for step in range(4):
                value = rng.randint(1, 4)
                number = 10 * number + 2 * value
                stream.send("doubled_digits", digit(value), **mark(sequence, step == 0, step == 3))
                model, x, y = question(rng)
                stream.send(model, {"x": x})
                answers += [[[number]], y]
            for answer in answers[: rng.randrange(8) if sequence % 2 else 8]:
                reply = stream.reply()
                assert not isinstance(reply, Exception), reply
                np.testing.assert_array_equal(reply.as_numpy("y"), answer)


@pytest.fixture
def server(kiln_program, tmp_path):
    flags = "--model-control-mode=explicit --load-model=* --allow-client-shm=true"
    cache = "--cache-config=local,size=300000"
    with serve_repository(kiln_program, tmp_path, FILES, *flags.split(), cache) as running:
        yield running


def test_every_answer_is_right(server, tmp_path):
    with ThreadPoolExecutor(6) as pool:
        users = [pool.submit(call, server) for call in (call_impatiently, call_on_streams)]
        for protocol in ("http", "grpc"):
            users += [pool.submit(call, server, protocol) for call in (call_plainly, call_in_place)]
        version = 1
        while not all(user.done() for user in users):
            version += 1
            name = ("double", "triple")[version % 2]
            write_files(tmp_path, {f"{name}/{version}/model.onnx": scale(FACTORS[name])})
            server.client.load_model(name)
        for user in users:
            user.result()
