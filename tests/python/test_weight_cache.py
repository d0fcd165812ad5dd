"""The weight cache: when it is used, and that it never changes an answer."""

import json
import os
import shutil
import stat
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import kiln
import oracle
from serving import Server
from zoo.agreement import check_outputs

SIDE = 256
HEADER = '<ir_version: 9, opset_import: ["": 19, "ai.onnx.ml": 2]>'
NETWORK = f"""{HEADER}
g (float[n, {SIDE}] x, float[n, 16, h, w] image) => (float[n, {SIDE}] y, float[n, 16, h, w] z) {{
    y = MatMul(x, matrix)
    z = Conv<pads = [1, 1, 1, 1]>(image, filters)
}}"""


def weights(seed):
    rng = np.random.default_rng(seed)
    return {
        "matrix": rng.random((SIDE, SIDE), np.float32) - 0.5,
        "filters": rng.random((16, 16, 3, 3), np.float32) - 0.5,
        "ballast": np.zeros(16 << 20, np.uint8),  # makes the file large enough to be cached
    }


def parse(text, seed=0):
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights(seed).items())
    return model


def inputs(rows=2, side=12):
    rng = np.random.default_rng(rows)
    return {
        "x": rng.standard_normal((rows, SIDE), np.float32),
        "image": rng.standard_normal((rows, 16, side, side), np.float32),
    }


@pytest.fixture(scope="module")
def saved():
    return parse(NETWORK).SerializeToString()


@pytest.fixture(scope="module")
def reference(saved):
    return oracle.reference(saved)


@pytest.fixture
def path(tmp_path, saved):
    (tmp_path / "model.onnx").write_bytes(saved)
    return tmp_path / "model.onnx"


@pytest.fixture
def cache(tmp_path):
    yield tmp_path / "cache"
    shutil.rmtree(tmp_path)  # pytest would keep these large files


def load(source, cache, limit=0, max_isa=None, **options):
    context = kiln.Context(1, max_isa, weight_cache=cache, weight_cache_bytes=limit)
    return kiln.Model(source, context, **options)


def use(source, cache, reference, given=None, **options):
    """Loads, checks a run and releases. Returns the outcome and the share of cached forms."""
    model, given = load(source, cache, **options), given or inputs()
    check_outputs(model.run(given), reference(given))
    memory = model.memory()
    return model.weight_cache, memory["cached_bytes"] / memory["packed_bytes"]


def files(cache, pattern="*"):
    return sorted((cache / "weights").glob(pattern))


def test_a_second_load_packs_nothing_and_gives_the_same_bits(path, cache, reference):
    assert use(path, cache, reference) == ("stored", 0)
    assert use(path, cache, reference) == ("hit", 1)
    cached, plain = load(path, cache), load(path, "off")
    assert plain.weight_cache == "off"
    assert cached.signature == plain.signature and cached.format == "onnx"
    for name, array in plain.run(inputs()).items():
        np.testing.assert_array_equal(cached.run(inputs())[name], array)
    for each in [cache / "weights", *files(cache)]:
        assert stat.S_IMODE(each.stat().st_mode) & 0o077 == 0


def test_the_key_is_the_contents_the_options_and_the_kernels(path, cache, saved, reference):
    use(path, cache, reference)
    assert use(shutil.copy(path, path.with_name("copy")), cache, reference) == ("hit", 1)
    assert use(saved, cache, reference) == ("hit", 1)
    assert use(path, cache, reference, max_isa="portable") == ("stored", 0)
    assert load(path, cache, optional_inputs=["matrix"]).weight_cache == "stored"

    other, before = parse(NETWORK, seed=1).SerializeToString(), path.stat()
    path.write_bytes(other)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert use(path, cache, oracle.reference(other)) == ("stored", 0)


def test_the_other_files_of_a_model_are_part_of_the_key(tmp_path, cache):
    paths = [tmp_path / name / "model.onnx" for name in "ab"]
    for seed, path in enumerate(paths):
        path.parent.mkdir()
        onnx.save(parse(NETWORK, seed), path, save_as_external_data=True, location="data")
    assert paths[0].read_bytes() == paths[1].read_bytes()
    references = {path: oracle.reference(path) for path in paths}
    for outcome in ("stored", 0), ("hit", 1):
        assert [use(path, cache, references[path]) for path in paths] == [outcome] * 2
    paths[0].with_name("data").unlink()
    with pytest.raises(kiln.KilnError, match=r"cannot open .*data"):
        load(paths[0], cache)


def test_a_loaded_model_needs_no_file_even_for_a_new_form(path, cache, reference):
    models = [load(path, "off"), load(path, cache), load(path, cache)]
    for model in models:
        model.run(inputs(1, side=1))
    path.write_bytes(b"")
    shutil.rmtree(cache)
    for model in models:
        before = model.memory()["packed_bytes"]
        check_outputs(model.run(inputs(3, side=24)), reference(inputs(3, side=24)))
        assert model.memory()["packed_bytes"] > before


def flip(at):
    def damage(data):
        data[int(at * len(data)) if at >= 0 else at] ^= 4
        return data

    return damage


DAMAGE = {
    "first byte": flip(0),
    "middle": flip(0.5),
    "index": flip(-30),
    "count": flip(-12),
    "half": lambda data: data[: len(data) // 16 * 8],
    "empty": lambda data: b"",
    "zeros": lambda data: bytes(len(data)),
}


@pytest.mark.parametrize("pattern", ["*.model", "*.forms"])
def test_damage_costs_only_time_and_heals(path, cache, reference, pattern):
    use(path, cache, reference)
    for name, damage in DAMAGE.items():
        victim = max(files(cache, pattern), key=lambda file: file.stat().st_size)
        victim.chmod(0o600)
        victim.write_bytes(damage(bytearray(victim.read_bytes())))
        assert use(path, cache, reference) != ("hit", 1), name
        use(path, cache, reference)
        assert use(path, cache, reference) == ("hit", 1), name


def test_a_damaged_seed_is_replaced(path, cache, reference):
    use(path, cache, reference)
    (seed,) = files(cache, "seed")
    before = seed.read_bytes()
    seed.chmod(0o600)
    seed.write_bytes(flip(0)(bytearray(before)))
    assert use(path, cache, reference)[0] == "stored"
    assert use(path, cache, reference) == ("hit", 1)
    assert seed.read_bytes() == before


def test_writers_may_race(path, cache, reference):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: use(path, cache, reference), range(4)))
    use(path, cache, reference)  # whose forms are kept is left to chance
    assert use(path, cache, reference) == ("hit", 1)


def test_the_least_recently_used_model_makes_room(cache):
    saved = parse(
        f"{HEADER} g (int64 i) => (uint8 y) {{ y = Gather(ballast, i) }}"
    ).SerializeToString()
    limit = int(2.5 * len(saved))
    a, b, c = (saved + b"\x32\x01" + name for name in (b"a", b"b", b"c"))  # a doc string

    def outcome(source):
        for file in files(cache):  # so that the order does not rest on the clock's resolution
            os.utime(file, (0, file.stat().st_mtime - 10))
        return load(source, cache, limit).weight_cache

    assert [outcome(each) for each in (a, b, a, c)] == ["stored", "stored", "hit", "stored"]
    assert sum(file.stat().st_size for file in files(cache)) <= limit
    assert [outcome(each) for each in (a, c, b)] == ["hit", "hit", "stored"]


def test_a_cache_that_cannot_be_used_says_why(path, cache, reference):
    def reason(folder, **options):
        outcome, share = use(path, folder, reference, **options)
        assert outcome.startswith("not used: ") and share == 0
        return outcome

    assert "cannot create the folder" in reason(path / "below")
    assert "larger than the limit of 1000 bytes" in reason(cache, limit=1000)
    use(path, cache, reference)
    (cache / "weights").chmod(0o777)
    assert "other users can write" in reason(cache)


def test_a_limit_on_the_size_of_files_does_not_end_the_program(kiln_program, path, cache):
    command = [kiln_program, "bench", path, "--weight-cache", cache, "--seconds=0", "--json"]
    report = subprocess.check_output(["prlimit", "--fsize=10000", *command, "--threads=1"])
    assert "may not write so large a file" in json.loads(report)["weight_cache"]


def test_a_small_model_leaves_no_trace(cache):
    small = onnx.parser.parse_model(HEADER + "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert load(small.SerializeToString(), cache).weight_cache == "not used: the model is small"
    assert not cache.exists()


def test_the_environment_places_and_limits_it(path, cache, monkeypatch):
    monkeypatch.delenv("KILN_WEIGHT_CACHE")
    monkeypatch.setenv("HOME", str(cache / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", "not absolute")
    for variable, value, folder in [
        ("HOME", cache / "home", cache / "home/.cache/kiln"),
        ("XDG_CACHE_HOME", cache / "xdg", cache / "xdg/kiln"),
        ("KILN_WEIGHT_CACHE", cache / "own", cache / "own"),
    ]:
        monkeypatch.setenv(variable, str(value))
        assert kiln.Model(path).weight_cache == "stored"
        assert files(folder, "*.model")
    monkeypatch.setenv("KILN_WEIGHT_CACHE_BYTES", "1000")
    assert "limit of 1000 bytes" in kiln.Model(path).weight_cache
    monkeypatch.setenv("KILN_WEIGHT_CACHE_BYTES", "8G")
    with pytest.raises(kiln.KilnError, match="KILN_WEIGHT_CACHE_BYTES is '8G'"):
        kiln.Context()


RICH = f"""{HEADER}
g (float[n, {SIDE}] x, float[n, m] v, int64 turns, string[k] words)
    => (float[n, {SIDE}] y, float[?] halves, int64[2, ?] places, int64[k] ids) {{
    y = Loop(turns, , x) <body = body (int64 i, bool go, float[n, {SIDE}] a)
            => (bool more, float[n, {SIDE}] b) {{
        more = Identity(go)
        product = MatMul(a, matrix)
        b = LeakyRelu<alpha = 0.25>(product)
    }}>
    size = Size(v)
    two = Constant<value = int64[1] {{2}}>()
    half = Div(size, two)
    start = Sub(two, two)
    minus = Constant<value = int64[1] {{-1}}>()
    flat = Reshape(v, minus)
    halves = Slice(flat, start, half)
    positive = Relu(v)
    places = NonZero(positive)
    ids = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "bc"], values_int64s = [7, 9]>(words)
}}"""


def test_bodies_symbols_strings_and_tables_survive(cache):
    source = parse(RICH).SerializeToString()
    given = {
        "x": inputs()["x"],
        "v": inputs()["x"][:, :5].copy(),
        "turns": np.array(2),
        "words": np.array(["bc", "?", "a"], object),
    }
    reference = oracle.reference(source)
    assert use(source, cache, reference, given)[0] == "stored"
    outcome, share = use(source, cache, reference, given)
    assert outcome == "hit" and 0.9 < share < 1, "the index of the keys holds pointers"
    assert load(source, cache).signature == load(source, "off").signature


def test_a_file_system_without_huge_pages_gives_the_same_answers():
    """There, forms and large tables are copied out of the cache."""
    model = parse(f"""{HEADER} g (int64[n] ids) => (float[n, {SIDE}] y) {{
        rows = Gather(table, ids)
        y = MatMul(rows, matrix)
    }}""")
    table = np.random.default_rng(0).random((3000, SIDE), np.float32)
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    source, given = model.SerializeToString(), {"ids": np.array([0, 1500, 2999])}
    reference = oracle.reference(source)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as cache:
        assert use(source, cache, reference, given) == ("stored", 0)
        assert use(source, cache, reference, given) == ("hit", 1)


def test_a_server_with_two_numa_nodes_uses_it(kiln_program, path, cache, reference):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    nodes = {"HWLOC_SYNTHETIC": f"package:2 [numa] pu:1(indexes={first},{second})"}
    for outcome in "stored", "hit":
        flags = "--weight-cache", cache, "--threads=2"
        with Server(kiln_program, path, *flags, env=os.environ | nodes) as server:
            assert f"weight cache: {outcome}" in server.log and "2 NUMA nodes" in server.log
            reply = server.infer(path.parent.name, inputs())
            check_outputs({name: reply.as_numpy(name) for name in "yz"}, reference(inputs()))
        assert files(cache, "*.forms")
