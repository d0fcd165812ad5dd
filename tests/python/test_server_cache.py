"""The response cache."""

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from onnx_text import parse
from scheduling import Callers
from server_models import affine, pair
from serving import serve_repository, write_files

CACHED = "response_cache { enable: true } version_policy { all {} }"
LOOKUP = "(int64[n] i) => (float[n] y) { y = Gather(table, i) }"
MODELS = {
    "counted/1": affine(["n", 2]),
    "versions/1": affine(["n", 2], offset=1),
    "versions/2": affine(["n", 2], offset=2),
    "replaced/1": affine(["n", 2]),
    "large/1": affine(["n", 2]),
    "pair/1": pair(second=object),
    "lookup/1": parse(18, LOOKUP, table=np.float32([1, 2])),
}
FILES = {f"{folder}/model.onnx": model for folder, model in MODELS.items()}
FILES |= {f"{folder[:-2]}/config.pbtxt": CACHED for folder in MODELS}
FILES["chain/1/empty"] = ""
FILES["chain/config.pbtxt"] = """platform: "ensemble" response_cache { enable: true }
input { name: "x" data_type: TYPE_FP32 dims: [-1, 2] }
output { name: "y" data_type: TYPE_FP32 dims: [-1, 2] }
ensemble_scheduling { step { model_name: "link" model_version: -1
  input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }"""
FILES["link/1/model.onnx"] = affine(["n", 2])
X = {"x": np.float32([[2, 4]])}


@pytest.fixture(scope="module", params=["http", "grpc"])
def callers(kiln_program, tmp_path_factory, request):
    root = tmp_path_factory.mktemp("models")
    flags = "--cache-config=local,size=100000", "--model-control-mode=explicit", "--load-model=*"
    with serve_repository(kiln_program, root, FILES, *flags) as server:
        callers = Callers(server, request.param)
        callers.root = root
        yield callers


def hits(callers, model):
    return callers.statistics(model)["inference_stats"]["cache_hit"]["count"]


def test_a_hit_runs_nothing_and_is_counted_as_triton_counts_it(callers):
    for x in [[2, 4]], [[2, 6]], [[2, 4]]:
        result = callers.infer("counted", {"x": np.float32(x)})
        np.testing.assert_array_equal(result.as_numpy("y"), np.float32(x) / 2 + 2)
    statistics = callers.statistics("counted")
    counts = {name: item["count"] for name, item in statistics["inference_stats"].items()}
    assert (statistics["inference_count"], statistics["execution_count"]) == (2, 2)
    assert (counts["success"], counts["cache_hit"], counts["cache_miss"]) == (3, 1, 2)


def test_each_version_has_its_own_answers(callers):
    for version in "1212":
        result = callers.infer("versions", X, model_version=version)
        np.testing.assert_array_equal(result.as_numpy("y"), X["x"] / 2 + int(version))


def test_a_replaced_model_does_not_give_the_old_answers(callers):
    assert callers.infer("replaced", X).as_numpy("y").tolist() == [[3, 4]]
    write_files(callers.root, {"replaced/1/model.onnx": affine(["n", 2], offset=10)})
    with callers.client() as client:
        client.load_model("replaced")
    assert callers.infer("replaced", X).as_numpy("y").tolist() == [[11, 12]]


def test_an_ensemble_is_cached_until_a_step_is_replaced(callers):
    for _ in range(2):
        assert callers.infer("chain", X).as_numpy("y").tolist() == [[3, 4]]
    assert callers.statistics("link")["execution_count"] == 1
    write_files(callers.root, {"link/1/model.onnx": affine(["n", 2], offset=10)})
    write_files(callers.root, {"chain/config.pbtxt": "half written {"})  # so it cannot reload
    with callers.client() as client:
        client.load_model("link")
    assert callers.infer("chain", X).as_numpy("y").tolist() == [[11, 12]]


def test_strings_and_the_outputs_asked_for_are_part_of_the_question(callers):
    for _ in range(2):
        for texts, outputs in ([b"ab", b"c"], "d"), ([b"a", b"bc"], "d"), ([b"a", b"bc"], "cd"):
            result = callers.infer("pair", {"a": X["x"], "b": np.array([texts], object)}, outputs)
            assert result.as_numpy("d").tolist() == [texts]
            np.testing.assert_array_equal(result.as_numpy("c"), X["x"] if "c" in outputs else None)
    assert hits(callers, "pair") == 3


def test_the_size_is_a_bound(callers):
    def ask(value, rows):
        result = callers.infer("large", {"x": np.full((rows, 2), value, np.float32)})
        assert (result.as_numpy("y") == value / 2 + 2).all()

    for value in 1, 2, 3, 1:  # two of these fit
        ask(value, 2500)
    for rows in 10_000, 10_000, 20_000, 20_000:  # none of these does
        ask(0, rows)
    assert hits(callers, "large") == 0
    ask(3, 2500)
    assert hits(callers, "large") == 1


def test_a_request_in_a_sequence_is_not_cached(callers):
    before = hits(callers, "counted")
    for _ in range(2):
        callers.infer("counted", X, sequence_id=5)
    assert hits(callers, "counted") == before


def test_an_error_is_not_kept(callers):
    for _ in range(2):
        with pytest.raises(InferenceServerException, match="77"):
            callers.infer("lookup", {"i": np.int64([77])})
    assert hits(callers, "lookup") == 0


def test_without_the_flag_the_log_says_how_to_turn_it_on(kiln_program, tmp_path):
    with serve_repository(kiln_program, tmp_path, FILES) as server:
        assert "--cache-config=local,size=BYTES" in server.log
        assert server.infer("counted", X).as_numpy("y").tolist() == [[3, 4]]
