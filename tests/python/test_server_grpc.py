"""Inference over gRPC, through Triton's client and its stubs."""

import asyncio
import queue
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio
import tritonclient.http.aio
from google.protobuf import descriptor_pb2
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from amd_models import CALLS as AMDS_CALLS
from cli_models import identity
from grpc_frames import request
from server_activity import wait_until
from server_models import affine, busy, pair
from server_values import TYPES, extremes
from serving import PATIENCE, serve_repository

X = np.float32([[2, 4, 6]])


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    files = {f"{name}/1/model.onnx": identity(name, ["n", "m"]) for name in TYPES} | {
        "fixed/1/model.onnx": affine([1, 3]),
        "unaligned/1/model.onnx": pair(np.uint8, np.float64, (["n"], [2])),
        "busy/1/model.onnx": busy(),
    }
    with serve_repository(kiln_program, tmp_path_factory.mktemp("models"), files) as running:
        yield running


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(f"{server.host}:{server.grpc_port}") as opened:
        yield opened


@pytest.fixture
def stub(channel):
    return service_pb2_grpc.GRPCInferenceServiceStub(channel)


def inputs(client=triton, **arrays):
    return [
        client.InferInput(name, list(x.shape), np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in arrays.items()
    ]


def assert_same(y, x):
    assert (y.dtype, y.shape) == (x.dtype, x.shape)
    assert y.tolist() == x.tolist() if x.dtype == object else y.tobytes() == x.tobytes()


def refusal(call, message):
    with pytest.raises(grpc.RpcError) as caught:
        call(message)
    return caught.value.code().name, caught.value.details()


@contextmanager
def stream(client, **options):
    """Yields a function that waits for the next result and error."""
    replies = queue.Queue()
    client.start_stream(lambda result, error: replies.put((result, error)), **options)
    try:
        yield lambda: replies.get(timeout=PATIENCE)
    finally:
        client.stop_stream(cancel_requests=True)


def test_our_messages_have_the_clients_names_numbers_and_types(channel):
    def fields(scope, prefix=""):
        for message in scope:
            name = f"{prefix}.{message.name}"
            for f in message.field:
                yield name, f.name, f.number, f.type, f.label, f.type_name.rpartition(".")[2]
            yield from fields(message.nested_type, name)

    def methods(file):
        return {
            (m.name, m.input_type, m.output_type, m.client_streaming, m.server_streaming)
            for m in file.service[0].method
        }

    symbol = b"inference.GRPCInferenceService.ModelInfer"
    theirs = descriptor_pb2.FileDescriptorProto.FromString(service_pb2.DESCRIPTOR.serialized_pb)
    for version in "v1", "v1alpha":
        path = f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
        (reply,) = channel.stream_stream(path)(iter([b"\x22%c%s" % (len(symbol), symbol)]))
        (files,) = (f.data for f in UnknownFieldSet(Empty.FromString(reply)) if f.field_number == 4)
        ours = descriptor_pb2.FileDescriptorSet.FromString(files).file[0]
        tritons = [m for m in ours.message_type if not m.name.startswith(AMDS_CALLS)]
        assert set(fields(tritons)) == set(fields(theirs.message_type))
        assert {m for m in methods(ours) if m[0] not in AMDS_CALLS} == methods(theirs)


def test_health(channel):
    assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"  # SERVING


@pytest.mark.parametrize("name", TYPES)
def test_every_type_round_trips_raw_and_typed(server, stub, name):
    x = extremes(name)
    assert_same(server.grpc_client.infer(name, inputs(x=x)).as_numpy("y"), x)

    message = service_pb2.ModelInferRequest(model_name=name)
    given = message.inputs.add(name="x", datatype=np_to_triton_dtype(x.dtype), shape=x.shape)
    narrow = {"i": "int", "u": "uint", "f": "fp32", "b": "bool", "O": "bytes"}[x.dtype.kind]
    kind = {"int64": "int64", "uint64": "uint64", "float64": "fp64"}.get(name, narrow)
    getattr(given.contents, f"{kind}_contents").extend(x.ravel().tolist())
    assert_same(triton.InferResult(stub.ModelInfer(message)).as_numpy("y"), x)


def test_values_that_text_would_spoil(server):
    x = np.float32([[np.nan, np.inf, -np.inf, 6e-07]])
    assert_same(server.grpc_client.infer("float32", inputs(x=x)).as_numpy("y"), x)
    y = server.grpc_client.infer("fixed", inputs(x=np.float32([[1111111, 0, 0]]))).as_numpy("y")
    assert y[0, 0] == 555557.5


def test_the_reply_names_its_model_and_request(server):
    result = server.grpc_client.infer("fixed", inputs(x=X), request_id="é1").get_response()
    assert (result.model_name, result.model_version, result.id) == ("fixed", "1", "é1")
    assert not result.parameters


@pytest.mark.parametrize("size", [0, 1, 11_000_001])
def test_empty_unaligned_and_large_tensors(server, size):
    a, b = np.arange(size).astype(np.uint8), np.array([1e-300, np.pi])
    wanted = [triton.InferRequestedOutput(name) for name in "dc"]
    result = server.grpc_client.infer("unaligned", inputs(b=b, a=a), outputs=wanted)
    assert [output.name for output in result.get_response().outputs] == ["d", "c"]
    assert_same(result.as_numpy("c"), a)
    assert_same(result.as_numpy("d"), b)


def test_classification(server):
    wanted = [triton.InferRequestedOutput("y", class_count=2)]
    y = server.grpc_client.infer("fixed", inputs(x=X), outputs=wanted).as_numpy("y")
    assert y.tolist() == [b"5.000000:2", b"4.000000:1"]


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
@pytest.mark.parametrize("size", [300, 1_000_001])
def test_compression(server, coding, size):
    x = (np.arange(size, dtype=np.float64) % 7)[None]
    result = server.grpc_client.infer("float64", inputs(x=x), compression_algorithm=coding)
    assert_same(result.as_numpy("y"), x)


def test_parameters_of_other_servers_and_models_are_accepted(stub):
    message = request("fixed", x=X)
    message.parameters["triton_enable_empty_final_response"].bool_param = True
    message.parameters["temperature"].double_param = 0.5
    message.parameters["priority"].uint64_param = 2**64 - 1
    message.parameters["timeout"].int64_param = 10**9
    assert stub.ModelInfer(message).raw_output_contents == [(X / 2 + 2).tobytes()]


def typed(model, datatype, **contents):
    given = {"name": "x", "datatype": datatype, "shape": [1, 1], "contents": contents}
    return service_pb2.ModelInferRequest(model_name=model, inputs=[given])


def changed(model="fixed", raw=(bytes(12),), given=(), **fields):
    given = {"name": "x", "datatype": "FP32", "shape": [1, 3]} | dict(given)
    return service_pb2.ModelInferRequest(
        model_name=model, inputs=[given], raw_input_contents=raw, **fields
    )


TEXT = {"datatype": "BYTES", "shape": [1, 1]}


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (changed(given={"name": "100% é"}), "has no input '100% é'; it takes 'x'"),
        (changed(given={"name": "x\0y"}), "field 'name' at byte 9 holds a zero byte"),
        (changed(given={"datatype": "FP64"}), "has datatype FP64, but model 'fixed' expects FP32"),
        (changed(given={"shape": [-1, 3]}), "must give the actual sizes"),
        (changed(given={"shape": [1] * 9}), "at most 8"),
        (changed(given={"contents": {"fp32_contents": [1]}}), "mixed with raw_input_contents"),
        (changed(raw=[bytes(8)]), "input 'x': it has 8 bytes, but 3 FP32 elements take 12"),
        (changed(raw=[bytes(12)] * 2), "raw_input_contents has 2 entries"),
        (changed(raw=[]), "fp32_contents has 0 elements and there are no raw_input_contents"),
        (changed(outputs=[{"name": "z"}]), "no output 'z'"),
        (changed(parameters={"triton_x": {}}), "reserved"),
        (changed(parameters={"priority": {"int64_param": -1}}), "from 0 up, not -1"),
        (changed(parameters={"sequence_end": {"int64_param": 1}}), "true or false, not 1"),
        (changed(parameters={"sequence_id": {}}), "a whole number or a string, not empty"),
        (changed("object", [struct.pack("<I", 4) + "it\u2019s".encode()], TEXT), "at offset 8"),
        (typed("int8", "INT8", int_contents=[128]), "is 128, which INT8 cannot hold"),
        (typed("float16", "FP16", fp32_contents=[70000]), "is 70000, which FP16 cannot hold"),
        (typed("int64", "INT64", int_contents=[1]), "INT64 elements belong in int64_contents"),
        (typed("int32", "INT32", int_contents=[1, 2]), "has 2 elements, but shape [1,1] has 1"),
    ],
)
def test_bad_requests_name_the_cause(stub, message, words):
    code, details = refusal(stub.ModelInfer, message)
    assert code == "INVALID_ARGUMENT"
    assert words in details


def test_unknown_models_and_methods(channel, stub):
    assert refusal(stub.ModelInfer, changed("none"))[0] == "NOT_FOUND"
    assert refusal(stub.ModelInfer, changed(model_version="2"))[0] == "NOT_FOUND"
    assert refusal(channel.unary_unary("/no.Such/Method"), b"")[0] == "UNIMPLEMENTED"


@pytest.mark.parametrize("coding", [None, "gzip"])
def test_a_stream_answers_in_order_and_outlives_errors(server, coding):
    client = server.grpc_client
    sizes = np.random.default_rng(1).choice([1, 100, 400_000], 300, p=[0.6, 0.37, 0.03])
    with stream(client, compression_algorithm=coding) as receive:
        for i, size in enumerate(sizes):
            x = np.full((1, size), i, np.int32)
            client.async_stream_infer("int32" if i % 7 else "none", inputs(x=x), request_id=str(i))
        for i, size in enumerate(sizes):
            result, error = receive()
            if i % 7 == 0:
                assert "unknown model" in error.message()
                continue
            assert result.get_response().id == str(i)
            assert result.get_response().parameters["triton_final_response"].bool_param
            assert_same(result.as_numpy("y"), np.full((1, size), i, np.int32))


def test_a_streams_error_carries_its_id_or_ends_the_stream_if_asked(stub):
    messages = [changed(id="a"), changed(id="b", given={"name": "x" + "é" * 200}), changed(id="c")]
    replies = list(stub.ModelStreamInfer(iter(messages)))
    assert [r.infer_response.id for r in replies] == ["a", "b", "c"]
    assert ["has no input" in r.error_message for r in replies] == [False, True, False]
    assert not list(stub.ModelStreamInfer(iter([])))

    messages[1] = changed("none")
    replies = stub.ModelStreamInfer(iter(messages), metadata=[("triton_grpc_error", "true")])
    assert next(replies).infer_response.id == "a"
    assert refusal(next, replies)[0] == "NOT_FOUND"


def test_both_asyncio_clients(server):
    async def run(module, port):
        async with module.InferenceServerClient(f"{server.host}:{port}") as client:
            assert await client.is_model_ready("fixed")
            calls = [client.infer("fixed", inputs(module, x=X + i)) for i in range(20)]
            results = await asyncio.gather(*calls)
            assert [r.as_numpy("y")[0, 0] for r in results] == [3 + i / 2 for i in range(20)]
            if module is tritonclient.grpc.aio:
                assert [r.as_numpy("y")[0, 0] async for r, _ in client.stream_infer(two())] == [
                    3,
                    4,
                ]

    async def two():
        for i in 0, 2:
            yield {"model_name": "fixed", "inputs": inputs(x=X + i)}

    asyncio.run(run(tritonclient.grpc.aio, server.grpc_port))
    asyncio.run(run(tritonclient.http.aio, server.port))


def test_threads_that_share_a_connection_each_get_their_own_answers(server):
    client = server.grpc_client

    def work(seed):
        random = np.random.default_rng(seed)
        for _ in range(15):
            x = random.standard_normal((1, random.choice([1, 3000, 300_000])), np.float32)
            assert_same(client.infer("float32", inputs(x=x)).as_numpy("y"), x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


MINUTES = np.array([4000, 4000])


def test_a_deadline_stops_the_work(server):
    with pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
        server.grpc_client.infer("busy", inputs(size=MINUTES), client_timeout=0.3)
    wait_until(server, working=False)


def test_cancelling_stops_the_work_whether_running_or_waiting(server):
    client = server.grpc_client
    with stream(client):
        calls = [client.async_infer("busy", inputs(size=MINUTES), lambda **_: 0) for _ in range(3)]
        for _ in range(3):
            client.async_stream_infer("busy", inputs(size=MINUTES))
        wait_until(server, working=True)
        for call in calls:
            call.cancel()
    wait_until(server, working=False)
    assert client.infer("busy", inputs(size=np.array([8, 8]))).as_numpy("y") == 0
