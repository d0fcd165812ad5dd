"""Inference over HTTP: values, binary tensors, classification and bad requests."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from cli_models import identity
from server_models import affine, pair
from server_values import TYPES, extremes
from serving import json_request, read_reply, serve_repository

SPLIT = "Inference-Header-Content-Length"


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    files = {f"{name}/1/model.onnx": identity(name, ["n", "m"]) for name in TYPES} | {
        "affine/1/model.onnx": affine(["n"]),
        "fixed/1/model.onnx": affine([1, 3]),
        "pair/1/model.onnx": pair(),
        "unaligned/1/model.onnx": pair(np.uint8, np.float64, (["n"], [2])),
        "text/1/model.onnx": identity(object, [1]),
        "scores/1/model.onnx": identity(np.float32, ["n", 4]),
        "scores/config.pbtxt": 'output { name: "y" label_filename: "names.txt" }',
        "scores/names.txt": "\ufeffant \r\nbee: queen\r\ncafé\r\n",
    }
    with serve_repository(kiln_program, tmp_path_factory.mktemp("models"), files) as running:
        yield running


def typed(datatype, data, shape="[1,1]", name="x"):
    """A request whose numbers are spelled exactly as given."""
    return (
        f'{{"inputs":[{{"data":{data},"name":"{name}","shape":{shape},"datatype":"{datatype}"}}]}}'
    )


def binary(header, *parts):
    text = json.dumps(header).encode()
    return text + b"".join(parts), {SPLIT: str(len(text))}


def binary_input(size, datatype="FP32", shape=(1, 3)):
    item = {"name": "x", "datatype": datatype, "shape": shape}
    return {"inputs": [item | {"parameters": {"binary_data_size": size}}]}


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("binary_in", [False, True])
@pytest.mark.parametrize("binary_out", [False, True])
def test_every_type_round_trips(server, name, binary_in, binary_out):
    x = extremes(name)
    wanted = [triton.InferRequestedOutput("y", binary_data=binary_out)]
    y = server.infer(name, {"x": x}, binary_in, outputs=wanted).as_numpy("y")
    if name == "object":
        assert [v if binary_out else v.encode() for v in y[0]] == list(x[0])
    else:
        assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


@pytest.mark.parametrize(("name", "bits"), [("float32", np.uint32), ("float64", np.uint64)])
def test_printed_floats_read_back_to_the_same_bits(server, name, bits):
    x = np.random.default_rng(1).integers(0, np.iinfo(bits).max, 20000, bits).view(name)
    x = np.append(x[~np.isnan(x)], np.array([7.038531e-26, 7.0385307e-26], name))[None]
    y = server.post(name, json_request(x=x)).outputs()["y"]["data"]
    assert np.array(y, name).tobytes() == x.tobytes()


def test_no_digit_is_lost(server):
    reply = server.post("affine", typed("FP32", "[1111111.0]", "[1]"))
    assert reply.outputs()["y"]["data"] == [555557.5]


@pytest.mark.parametrize(
    ("given", "printed"),
    [
        ("0.96", "0.96"),
        ("1", "1.0"),
        ("1e0", "1.0"),
        ("0.1234567890123456789012345", "0.12345679"),
        ("1.0000000596046447753906251", "1.0000001"),  # wrong if rounded to a double first
        ("6e-07", "6e-07"),
        ("1e-60", "0.0"),
        ("NaN", "NaN"),
        ("Infinity", "Infinity"),
        ("-Infinity", "-Infinity"),
    ],
)
def test_float_spellings(server, given, printed):
    assert (
        f'"data":[{printed}]' in server.post("float32", typed("FP32", f"[{given}]")).body.decode()
    )


def test_data_may_be_nested_or_empty(server):
    nested = server.post("int32", typed("INT32", "[ [1, 2.0],\r\n [3,4] ]", "[2,2]")).outputs()
    assert (nested["y"]["shape"], nested["y"]["data"]) == ([2, 2], [1, 2, 3, 4])
    empty = server.post("int32", typed("INT32", "[]", "[0,2]")).outputs()
    assert (empty["y"]["shape"], empty["y"]["data"]) == ([0, 2], [])


def test_reply_names_its_model_and_echoes_only_a_given_id(server):
    request = json_request(x=np.float32([[2, 4, 6]]))
    output = {"name": "y", "datatype": "FP32", "shape": [1, 3], "data": [3, 4, 5]}
    expected = {"model_name": "fixed", "model_version": "1", "outputs": [output]}
    assert server.post("fixed", request).json() == expected
    assert server.post("fixed", request | {"id": 'a"b'}).json() == expected | {"id": 'a"b'}


def test_outputs_come_as_asked(server):
    arrays = {"b": np.float32([[3, 4]]), "a": np.float32([[1, 2]])}
    wanted = [{"name": "d", "parameters": {"binary_data": True}}, {"name": "c"}]
    request = json_request(**arrays, outputs=wanted) | {"parameters": {"binary_data_output": True}}
    reply = server.post("pair", request)
    split = int(reply.headers[SPLIT])
    d, c = json.loads(reply.body[:split])["outputs"]
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert (d["parameters"], "data" in d, c["data"]) == ({"binary_data_size": 8}, False, [1, 2])
    assert reply.body[split:] == arrays["b"].tobytes()
    assert list(server.post("pair", json_request(**arrays, outputs=wanted[1:])).outputs()) == ["c"]
    twice = server.post("pair", json_request(**arrays, outputs=wanted[1:] * 2))
    assert [output["name"] for output in twice.json()["outputs"]] == ["c"]
    clash = json_request(**arrays, outputs=[wanted[0], {"name": "d"}])
    assert "asked for twice" in server.post("pair", clash).error(400)


def test_an_empty_binary_output_gets_no_split_header(server):
    request = json_request(x=np.zeros((0, 2), np.int8))
    reply = server.post("int8", request | {"parameters": {"binary_data_output": True}})
    assert reply.outputs()["y"]["parameters"] == {"binary_data_size": 0}
    assert SPLIT not in reply.headers


def test_unaligned_and_large_binary_tensors(server):
    a, b = np.arange(3_000_001).astype(np.uint8), np.array([1e-300, np.pi])
    result = server.infer("unaligned", {"a": a, "b": b})
    np.testing.assert_array_equal(result.as_numpy("c"), a)
    np.testing.assert_array_equal(result.as_numpy("d"), b)


def test_raw_binary_requests(server):
    def send(model, body):
        reply = server.post(model, body, {SPLIT: "0"})
        split = int(reply.headers[SPLIT])
        return json.loads(reply.body[:split])["outputs"][0]["shape"], reply.body[split:]

    x = np.float32([2, 4, 6]).tobytes()
    assert send("fixed", x) == ([1, 3], np.float32([3, 4, 5]).tobytes())
    assert send("float32", x) == ([1, 3], x)
    assert send("text", b"hello") == ([1], b"\5\0\0\0hello")
    assert "multiple of 4" in server.post("float32", x[:-1], {SPLIT: "0"}).error(400)
    assert "one input" in server.post("pair", x, {SPLIT: "0"}).error(400)


def test_a_length_prefix_that_counts_characters(server):
    text = "it\u2019s"
    data = struct.pack("<I", len(text)) + text.encode()
    error = server.post("text", *binary(binary_input(len(data), "BYTES", [1]), data)).error(400)
    assert "input 'x'" in error
    assert "offset 8" in error


def test_bytes_that_json_cannot_hold_are_not_mangled(server):
    x = {"x": np.array([b"\xff\xfe"], object)}
    assert server.infer("text", x).as_numpy("y")[0] == b"\xff\xfe"
    with pytest.raises(InferenceServerException, match=r"not UTF-8.*binary_data"):
        server.infer("text", x, outputs=[triton.InferRequestedOutput("y", binary_data=False)])


def classify(server, model, x, count):
    wanted = [triton.InferRequestedOutput("y", class_count=count)]
    return server.infer(model, {"x": x}, outputs=wanted).as_numpy("y").astype(bytes).tolist()


def test_classification(server):
    x = np.float32([[1, 12.46875, -3, 2], [np.nan, -1, 5, -1]])
    assert classify(server, "scores", x, 3) == [
        [b"12.468750:1:bee: queen", b"2.000000:3", b"1.000000:0:ant"],
        ["5.000000:2:café".encode(), b"-1.000000:1:bee: queen", b"-1.000000:3"],
    ]
    unbatched = classify(server, "fixed", np.float32([[2, 6, 4]]), 1000)
    assert unbatched == [b"5.000000:1", b"4.000000:2", b"3.000000:0"]
    big = 2**62
    assert classify(server, "int64", np.array([[big, -1, big + 1]]), 1) == [[b"%d:2" % (big + 1)]]
    with pytest.raises(InferenceServerException, match="classification needs numbers"):
        classify(server, "bool", np.array([[True]]), 1)


def test_classification_agrees_with_a_sort(server):
    x = np.random.default_rng(2).standard_normal((3, 1000), np.float32)
    expected = [[b"%f:%d" % (row[i], i) for i in np.argsort(-row)] for row in x]
    assert classify(server, "float32", x, 1000) == expected


GOOD = json_request(x=np.float32([[2, 4, 6]]))


def changed(**fields):
    return {"inputs": [GOOD["inputs"][0] | fields]}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (changed(name="X"), "model 'fixed' has no input 'X'; it takes 'x'"),
        (changed(name="x\0y"), "zero byte"),
        (changed(datatype="FP64"), "input 'x' has datatype FP64, but model 'fixed' expects FP32"),
        (changed(datatype="float32"), "unknown datatype 'float32'; expected BOOL"),
        (changed(shape=[3]), "input 'x' has shape [3], but model 'fixed' expects [1,3]"),
        (changed(shape=[-1, 3]), "must give the actual sizes"),
        (changed(shape=[2**40] * 3), "input 'x'"),
        (changed(shape=[1] * 9), "at most 8"),
        (changed(shape="1,3"), "'shape' must be an array, not a string"),
        (changed(data=[1, 2]), "'data' has 2 elements, but shape [1,3] has 3"),
        (changed(data=[1, 2, 3, 4]), "'data' has 4 elements"),
        (changed(data=[[1, 2], [3]]), "equally long"),
        (changed(data=[[1, 2], 3]), "mixes arrays"),
        (changed(data=["1", "2", "3"]), "found a string where float32 values are expected"),
        (changed(data=[1, None, 3]), "element 1 is null"),
        (changed(data=[1, 2, 1e39]), "element 2 is 1e+39, which float32 cannot hold"),
        (changed(data=None), "either 'data' or"),
        ({"inputs": GOOD["inputs"] * 2}, "input 'x' is given twice"),
        ({"inputs": []}, "input 'x' is missing; model 'fixed' expects it as FP32 [1,3]"),
        ({"inputs": [1]}, "array of objects"),
        ({"instances": [[1, 2, 3]]}, "'inputs' is missing"),
        (GOOD | {"outputs": [{"name": "z"}]}, "no output 'z'; it gives 'y'"),
        (GOOD | {"outputs": [{"name": "y", "parameters": {"classification": -1}}]}, "from 0 up"),
        (GOOD | {"parameters": {"triton_x": 1}}, "reserved"),
        (GOOD | {"parameters": {"timeout": 1.5}}, "'timeout' must be a whole number from 0 up"),
        (GOOD | {"parameters": {"sequence_id": [1]}}, "a whole number or a string, not an array"),
        (changed(parameters={"shared_memory_region": "r"}), "only one of them"),
        (GOOD | {"id": 5}, "'id' must be a string"),
        ("", "expected an object"),
        ("[]", "must be a JSON object"),
        (json.dumps(GOOD)[:-3], "malformed JSON"),
        (json.dumps(GOOD) + "{}", "more text follows"),
        ('{"inputs":\n [{"name" "x"}]}', "malformed JSON near line 2"),
        (str(GOOD), "malformed JSON"),
        (b'{"id":"\xff"}', "not UTF-8"),
        ("[" * 500 + "]" * 500, "nested more than 64"),
    ],
)
def test_bad_requests_name_the_cause_and_leave_the_server_serving(server, body, words):
    assert words in server.post("fixed", body).error(400)
    assert server.post("fixed", GOOD).outputs()["y"]["data"] == [3, 4, 5]


@pytest.mark.parametrize(
    ("model", "datatype", "value"),
    [
        ("uint8", "UINT8", "256"),
        ("uint64", "UINT64", "-1"),
        ("int8", "INT8", "-129"),
        ("int32", "INT32", "1.5"),
        ("int64", "INT64", "9223372036854775808"),
        ("float16", "FP16", "70000"),
        ("bool", "BOOL", "2"),
        ("object", "BYTES", "1"),
    ],
)
def test_values_are_never_wrapped_or_cut(server, model, datatype, value):
    assert f"element 0 is {value}," in server.post(model, typed(datatype, f"[{value}]")).error(400)


def test_bad_binary_requests(server):
    def error(header, data):
        return server.post("fixed", *binary(header, data)).error(400)

    assert "8 bytes, but 3 FP32 elements take 12" in error(binary_input(8), bytes(8))
    assert "but 8 bytes remain" in error(binary_input(12), bytes(8))
    assert "13 bytes follow the JSON" in error(binary_input(12), bytes(13))
    assert f"no {SPLIT}" in server.post("fixed", binary_input(12)).error(400)
    assert "whole body has 2 bytes" in server.post("fixed", "{}", {SPLIT: "3"}).error(400)
    assert "number of bytes" in server.post("fixed", "{}", {SPLIT: "-1"}).error(400)


def test_a_repeated_batch_gets_the_same_answer(server):
    x = np.random.default_rng(3).standard_normal((10, 1), np.float32)
    first, _, third = (server.infer("affine", {"x": b}).as_numpy("y") for b in (x, x[:2], x))
    np.testing.assert_array_equal(first, x / 2 + 2)
    np.testing.assert_array_equal(third, first)


def test_concurrent_clients_each_get_their_own_answers(server):
    def client(seed):
        connection = server.connect()
        random = np.random.default_rng(seed)
        for _ in range(25):
            x = random.standard_normal(random.choice([1, 7, 3000, 6000]), np.float32)
            connection.request("POST", "/v2/models/affine/infer", json.dumps(json_request(x=x)))
            y = read_reply(connection.getresponse()).outputs()["y"]["data"]
            np.testing.assert_array_equal(np.float32(y), x / 2 + 2)
        connection.close()

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(client, range(12)))
