"""IR files as people save, copy and damage them. Their layers are written here by hand."""

import numpy as np
import pytest

import kiln
import oracle

WEIGHTS = np.arange(6, dtype=np.float16)
X = np.ones((2, 6), np.float32)


def layer(id, type, data="", inputs=0, names="", version="opset1", name=None):
    ports = "".join(f'<port id="{i}"/>' for i in range(inputs))
    output = "" if type == "Result" else f'<output><port id="{inputs}" names="{names}"/></output>'
    return (
        f'<layer id="{id}" name="{name or f"layer{id}"}" type="{type}" version="{version}">\n'
        f"<data {data}/><input>{ports}</input>{output}</layer>\n"
    )


def net(layers, edges, version=11):
    keys = "from-layer", "from-port", "to-layer", "to-port"
    lines = [" ".join(f'{k}="{v}"' for k, v in zip(keys, edge, strict=True)) for edge in edges]
    return (
        f'<?xml version="1.0"?>\n<net name="n" version="{version}">\n'
        f"<layers>{''.join(layers)}</layers>\n"
        f"<edges>{''.join(f'<edge {line}/>' for line in lines)}</edges>\n</net>\n"
    )


LAYERS = [
    layer(0, "Parameter", 'shape="?,6" element_type="f32"', names="x"),
    layer(1, "Const", 'element_type="f16" shape="6" offset="0" size="12"'),
    layer(2, "Convert", 'destination_type="f32"', 1),
    layer(3, "Add", 'auto_broadcast="numpy"', 2, names="y"),
    layer(4, "Result", inputs=1),
]
EDGES = [(1, 0, 2, 0), (0, 0, 3, 0), (2, 1, 3, 1), (3, 2, 4, 0)]
MODEL = net(LAYERS, EDGES)


@pytest.fixture
def save(tmp_path):
    def write(text=MODEL, weights=WEIGHTS, name="model.xml"):
        path = tmp_path / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        if weights is not None:
            path.with_suffix(".bin").write_bytes(bytes(weights))
        return path

    return write


def check(path, input="x", output="y"):
    got = oracle.load(path).run({input: X}, outputs=[output])
    np.testing.assert_array_equal(next(iter(got.values())), X + WEIGHTS)


@pytest.mark.parametrize(
    "text",
    [
        MODEL,
        MODEL.encode("utf-8-sig"),
        MODEL.encode("utf-16"),
        MODEL.replace("\n", "\r\n"),
        MODEL.partition("?>")[2],
        net(LAYERS[::-1], EDGES[::-1]),
        MODEL.replace("?,6", "1..4, 6..6"),
        MODEL.replace("?,6", "...").replace('element_type="f32"', 'element_type="dynamic"'),
    ],
    ids=["plain", "bom", "utf16", "crlf", "no header", "backwards", "bounds", "open"],
)
def test_spellings(save, text):
    check(save(text))


def test_file_names(save):
    check(save(name="net.v2.txt"))
    check(save().parent)


def test_tensors_answer_to_all_their_names(save):
    path = save(MODEL.replace('names="x"', r'names="17,a\,b,x"').replace('"y"', '"y,x.45"'))
    (port,) = oracle.load(path).signature.inputs
    assert (port.name, port.aliases) == ("a,b", ("17", "x", "layer0"))
    for input, output in ("17", "y"), ("a,b", "x.45"), ("layer0", "layer3"), ("x", "layer4"):
        check(path, input, output)


@pytest.mark.parametrize("text", [net(LAYERS, EDGES, 10), MODEL.replace("names=", "other=")])
def test_layers_name_tensors_in_version_10_or_where_nothing_else_does(save, text):
    signature = oracle.load(save(text)).signature
    assert (signature.inputs[0].name, signature.outputs[0].name) == ("layer0", "layer3")


def test_a_hint_gives_an_open_rank(save):
    path = save(MODEL.replace("?,6", "..."))
    assert oracle.load(path).signature.inputs[0].shape is None
    hinted = kiln.Model(path, inputs=[kiln.TensorInfo("layer0", shape=("batch", 6))])
    assert hinted.signature.outputs[0].shape == ("batch", 6)


BOMB = '<!DOCTYPE net [<!ENTITY a "x">]><net'
OVERLAPS = [
    layer(9 + i, "Const", f'element_type="u8" shape="{12 - i}" offset="{i}" size="12"')
    for i in range(9)
]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL[:300], "line 6: the XML is cut short"),
        (MODEL.replace("<net", BOMB), "a DOCTYPE is not allowed"),
        ("<network/>", "its root is <network>; expected <net>"),
        ("<net>" * 999, "nest deeper than the limit"),
        (net(LAYERS, EDGES, 7), "IR version '7' is not supported; expected 10 or 11"),
        (MODEL.replace('"Add"', '"ReadValue"'), "stateful models"),
        (
            MODEL.replace('"Add"', '"Plus"').replace(
                'Convert" version="opset1', 'Convert" version="x'
            ),
            r"2 operators that Kiln does not support: Plus \(opset1, 1 node\), Convert \(x",
        ),
        (MODEL.replace('"numpy"', '"pdpd"'), "auto_broadcast 'pdpd' is not supported"),
        (MODEL.replace('shape="6"', 'shape="6x"'), "'shape' is '6x'; expected a short list"),
        (MODEL.replace('shape="6"', 'shape="7"'), "its size is 12 bytes; expected 14"),
        (
            MODEL.replace('"6" offset="0" size="12"', f'"{2**40}" offset="0" size="{2**41}"'),
            "model.bin",
        ),
        (net(LAYERS + OVERLAPS, EDGES), "the constants overlap"),
        (net(LAYERS, EDGES[1:]), "no edge leads to input 0 of layer 'layer2'"),
        (net(LAYERS, [(3, 2, 2, 0), *EDGES[1:]]), "depends on its own output"),
        (net(LAYERS, [*EDGES, (9, 0, 3, 0)]), "from-layer 9 and from-port 0, but there is no such"),
        (net(LAYERS + LAYERS[:1], EDGES), "another layer also has the id 0"),
    ],
    ids=lambda value: "" if "<" in value[:2] else value[:20],
)
def test_refusals(save, text, message):
    with pytest.raises(kiln.KilnError, match=message):
        oracle.load(save(text))


@pytest.mark.parametrize("weights", [None, WEIGHTS[:5]], ids=["missing", "short"])
def test_weights_must_be_whole(save, weights):
    with pytest.raises(kiln.KilnError, match=r"expected its weights in the .bin file.*model\.bin"):
        oracle.load(save(weights=weights))


def test_weights_need_a_path():
    with pytest.raises(kiln.KilnError, match="must be loaded from a path"):
        oracle.load(MODEL.encode())


@pytest.mark.parametrize("start", [b"\0", b"\x08", b"<"])
def test_the_weights_point_to_the_model(save, start):
    path = save(weights=start * 12)
    with pytest.raises(kiln.KilnError, match=f"weights of an OpenVINO model: load '{path}'"):
        oracle.load(path.with_suffix(".bin"))


def test_info_names_the_backend_of_the_format(cli, save):
    assert 'backend: "openvino"' in cli("info", save().parent).stdout


def test_a_folder_without_a_known_file(save):
    with pytest.raises(kiln.KilnError, match="give the path of its file"):
        oracle.load(save(name="other.xml").parent)
