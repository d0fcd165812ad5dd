"""Dynamic batching. A batch here waits an hour to fill up, so its members are certain."""

import numpy as np
import onnxruntime
import pytest
from tritonclient.utils import InferenceServerException

from onnx_text import parse
from scheduling import AN_HOUR, Callers
from server_models import affine, pair
from serving import PATIENCE, serve_repository

RNG = np.random.default_rng(0)


def random(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def batching(size, delay=AN_HOUR):
    return f"max_batch_size: {size} dynamic_batching {{ max_queue_delay_microseconds: {delay} }}"


def network(side):
    return parse(
        18,
        f"""(float[n, 8, {side}, {side}] x) => (float[n, 5] y) {{
            c = Conv<pads = [1, 1, 1, 1]>(x, k)
            p = GlobalAveragePool(c)
            f = Flatten(p)
            y = MatMul(f, w)
        }}""",
        k=random(16, 8, 3, 3),
        w=random(16, 5),
    )


NETWORK = network(12)
WIDE = 64  # a side at which no CPU computes the network as fast as it reads the weights
ATTENTION = parse(
    18,
    """(int64[n, length] ids) => (float[n, length, 8] y) {
        e = Gather(table, ids)
        t = Transpose<perm = [0, 2, 1]>(e)
        s = MatMul(e, t)
        p = Softmax(s)
        y = MatMul(p, e)
    }""",
    table=random(50, 8),
)
SCALED = "(float[n, 3, 4, 4] image, float flag) => (float[n, 3, 4, 4] y) { y = Mul(image, flag) }"
CENTRED = """(float[n, 2] x) => (float[n, 2] y) {
    mean = ReduceMean<axes = [0]>(x)
    y = Sub(x, mean)
}"""
MODELS = {
    "fours": (affine(["n", 2]), batching(4)),
    "brief": (affine(["n", 2]), batching(4, delay=20_000)),
    "network": (NETWORK, batching(3)),
    "tens": (NETWORK, batching(16, delay=0)),
    "tokens": (ATTENTION, batching(3)),
    "lengths": (ATTENTION, batching(8, delay=2000)),
    "flagged": (parse(18, SCALED), batching(2)),
    "mixed": (pair(second=object), batching(4)),
    "centred": (parse(13, CENTRED), batching(4)),
    "automatic": (network(WIDE), ""),
}


@pytest.fixture(scope="module", params=["http", "grpc"])
def callers(kiln_program, tmp_path_factory, request):
    files = {f"{name}/1/model.onnx": model for name, (model, _) in MODELS.items()}
    files |= {f"{name}/config.pbtxt": config for name, (_, config) in MODELS.items()}
    with serve_repository(kiln_program, tmp_path_factory.mktemp("models"), files) as server:
        yield Callers(server, request.param)


def expect_as_alone(result, model, arrays):
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, arrays)
    scale = np.abs(expected).max()
    np.testing.assert_allclose(result.as_numpy("y"), expected, rtol=0, atol=1e-5 * scale)


def test_requests_share_one_run_and_are_counted_as_triton_counts_them(callers):
    requests = [{"x": random(rows, 2)} for rows in (1, 2, 1)]
    for arrays, result in zip(requests, callers.together("fours", *requests), strict=True):
        np.testing.assert_array_equal(result.as_numpy("y"), arrays["x"] / 2 + 2)
    statistics = callers.statistics("fours")
    assert (statistics["inference_count"], statistics["execution_count"]) == (4, 1)
    for stage in "success", "queue", "compute_input", "compute_infer", "compute_output":
        assert statistics["inference_stats"][stage]["count"] == 3
    assert callers.batches("fours") == {4: 1}
    assert callers.pending("fours") == 0


def test_a_lone_request_waits_out_the_delay(callers):
    assert callers.infer("brief", {"x": np.float32([[2, 4]])}).as_numpy("y").tolist() == [[3, 4]]
    assert callers.statistics("brief")["inference_stats"]["queue"]["ns"] >= 20_000_000


@pytest.mark.parametrize("poison", [np.nan, np.inf, 3e38])
def test_a_neighbours_values_change_nothing(callers, poison):
    requests = [{"x": random(1, 8, 12, 12)} for _ in range(3)]
    requests[1]["x"][:] = poison
    futures = [callers.enqueue("network", arrays) for arrays in requests[:2]]
    futures.append(callers.start("network", requests[2]))
    for i in 0, 2:
        expect_as_alone(futures[i].result(PATIENCE), NETWORK, requests[i])
    assert not np.isfinite(futures[1].result(PATIENCE).as_numpy("y")).any()
    assert list(callers.batches("network")) == [3]


def test_one_requests_bad_data_fails_only_that_request(callers):
    requests = [{"ids": np.int64([ids])} for ids in ([1, 2], [3, 5000], [4, 5])]
    futures = [callers.start("tokens", arrays) for arrays in requests]
    with pytest.raises(InferenceServerException, match="5000"):
        futures[1].result(PATIENCE)
    for i in 0, 2:
        expect_as_alone(futures[i].result(PATIENCE), ATTENTION, requests[i])
    counts = callers.statistics("tokens")["inference_stats"]
    assert (counts["success"]["count"], counts["fail"]["count"]) == (2, 1)


def test_a_batch_of_another_size_in_between_changes_nothing(callers):
    ten, two = {"x": random(10, 8, 12, 12)}, {"x": random(2, 8, 12, 12)}
    first, _, third = (callers.infer("tens", arrays) for arrays in (ten, two, ten))
    np.testing.assert_array_equal(first.as_numpy("y"), third.as_numpy("y"))
    expect_as_alone(first, NETWORK, ten)


def test_sequences_of_different_lengths_each_get_their_own_answer(callers):
    requests = [{"ids": RNG.integers(0, 50, (1 + i % 2, 3 + i % 3))} for i in range(48)]
    for arrays, result in zip(requests, callers.together("lengths", *requests), strict=True):
        expect_as_alone(result, ATTENTION, arrays)


def test_only_requests_with_equal_scalars_share_a_batch(callers):
    requests = [{"image": random(1, 3, 4, 4), "flag": np.array(f, np.float32)} for f in (2, 3, 3)]
    # The first goes alone as soon as the second comes, which then pairs up with the third.
    futures = [callers.enqueue("flagged", requests[0]), callers.start("flagged", requests[1])]
    futures[0].result(PATIENCE)
    futures.append(callers.start("flagged", requests[2]))
    for arrays, future in zip(requests, futures, strict=True):
        expected = arrays["image"] * arrays["flag"]
        np.testing.assert_array_equal(future.result(PATIENCE).as_numpy("y"), expected)
    assert callers.batches("flagged") == {1: 1, 2: 1}


def test_members_may_want_different_outputs_and_hold_strings(callers):
    wanted = ["c"], ["d"], ["d", "c"], []
    requests = [
        {"a": random(1, 2), "b": np.array([[b"\0" * i, b"request %d" % i]], object)}
        for i in range(4)
    ]
    futures = [callers.start("mixed", r, outputs=o) for r, o in zip(requests, wanted, strict=True)]
    for arrays, names, future in zip(requests, wanted, futures, strict=True):
        for source, name in "ac", "bd":
            given = future.result(PATIENCE).as_numpy(name)
            expected = arrays[source] if name in names or not names else None
            np.testing.assert_array_equal(given, expected)
    assert callers.batches("mixed") == {4: 1}


def test_a_model_that_mixes_rows_runs_unbatched_and_says_why(callers):
    (line,) = (line for line in callers.server.log.splitlines() if "unbatched" in line)
    assert "'centred'" in line
    assert "ReduceMean" in line
    requests = [{"x": np.float32([[i, 0], [i + 2, 4]])} for i in range(4)]
    for result in callers.together("centred", *requests):
        assert result.as_numpy("y").tolist() == [[-1, -2], [1, 2]]
    assert callers.batches("centred") == {2: 4}


def test_a_model_that_batching_would_slow_is_not_batched_by_default(callers):
    callers.together("automatic", *[{"x": random(1, 8, WIDE, WIDE)}] * 32)
    assert callers.batches("automatic") == {1: 32}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("preferred_batch_size: [2, 8]", "write: max_batch_size: 8"),
        ("preferred_batch_size: [0]", "preferred_batch_size 0 is not from 1"),
        ("priority_levels: 3", "write: default_priority_level: 3"),
        ("priority_levels: 3 default_priority_level: 4", "must be from 1 to priority_levels"),
        ("priority_queue_policy { key: 2 value {} }", "has key 2, but levels are from 1"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(kiln_program, tmp_path, settings, message):
    files = {f"{name}/1/model.onnx": affine(["n", 2]) for name in ("good", "bad")}
    files["bad/config.pbtxt"] = f"max_batch_size: 4\ndynamic_batching {{\n{settings}\n}}"
    with serve_repository(kiln_program, tmp_path, files) as server:
        (line,) = (line for line in server.log.splitlines() if message in line)
        assert "line 3" in line
        assert server.get("/v2/models/bad/ready").status == 400
