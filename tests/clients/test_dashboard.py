"""The dashboard and `kiln explain --html` in Chromium. `--basetemp DIR` keeps their screenshots."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from serving import PATIENCE, json_request, serve_repository

DIGITS = Path(__file__).parents[2] / "examples/digits/digits.onnx"
# A folder's name, and so a model's, can hold no slash.
MODEL = "<img src=x onerror=alert(1)> #&%\"'"
MARKUP = "</script><!--<script><img src=x onerror=alert(2)>&amp;"


def model_of(nodes, source, result, kind=TensorProto.FLOAT):
    ports = ([helper.make_tensor_value_info(name, kind, ["n", 4])] for name in (source, result))
    graph = helper.make_graph(nodes, "model", *ports)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def marked(op="Softmax", kind=TensorProto.FLOAT):
    node = helper.make_node(op, [f"x{MARKUP}"], [f"y{MARKUP}"], f"node{MARKUP}")
    return model_of([node], *node.input, *node.output, kind)


def ladder(rungs):
    """Each rung has a fork and a join, and one edge passes them all."""
    nodes = []
    for i in range(rungs):
        nodes += [
            helper.make_node("Softmax", [f"x{i}"], [f"a{i}"], f"top{i}"),
            helper.make_node("LogSoftmax", [f"a{i}"], [f"b{i}"], f"left{i}"),
            helper.make_node("Hardmax", [f"a{i}"], [f"c{i}"], f"right{i}"),
            helper.make_node("Max", [f"b{i}", f"c{i}", "a0"], [f"x{i + 1}"], f"join{i}"),
        ]
    return model_of(nodes, "x0", f"x{rungs}")


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    files = {
        "digits/1/model.onnx": DIGITS.read_bytes(),
        f"{MODEL}/1/model.onnx": marked(),
        "broken/1/model.onnx": marked(f"Op{MARKUP}"),
        "integers/1/model.onnx": marked("Identity", TensorProto.INT64),
        "integers/config.pbtxt": 'backend: "onnxruntime" max_batch_size: 2 sequence_batching {}',
        "strings/1/model.onnx": marked("Identity", TensorProto.STRING),
    }
    with serve_repository(kiln_program, tmp_path_factory.mktemp("models"), files) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    driver = shutil.which("chromedriver")
    assert driver, "chromedriver is missing; `make test-clients` installs it"
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage"):
        options.add_argument(f"--{flag}")
    # The browser can reach nothing but the server.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_argument("--no-proxy-server")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder
        self.look(1280)

    def look(self, width, scheme="light"):
        size = {"width": width, "height": 860, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def until(self, condition):
        ignored = [StaleElementReferenceException]
        return WebDriverWait(self.browser, PATIENCE, 0.05, ignored).until(lambda _: condition())

    def find(self, selector):
        return self.until(lambda: self.browser.find_element(By.CSS_SELECTOR, selector))

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def expect(self, selector, text):
        self.until(lambda: any(text in each for each in self.texts(selector)))

    def follow(self, text):
        link = self.until(lambda: self.browser.find_element(By.LINK_TEXT, text))
        link.send_keys(Keys.ENTER)

    def open(self, server, *links):
        self.browser.get(f"http://127.0.0.1:{server.port}/ui")
        for link in links:
            self.follow(link)

    def type(self, selector, *keys):
        self.find(selector).clear()
        self.find(selector).send_keys(*keys)

    def facts(self):
        return dict(zip(self.texts(".facts dt"), self.texts(".facts dd"), strict=True))

    def photograph(self, name):
        """Wide and light, then narrow and dark. Neither may scroll sideways."""
        for width, scheme in ((390, "dark"), (1280, "light")):
            self.look(width, scheme)
            assert self.browser.execute_script("return document.body.scrollWidth") <= width
            self.browser.save_screenshot(self.folder / f"{name}-{scheme}.png")


@pytest.fixture
def page(browser, tmp_path):
    """Afterwards no script has failed, no rule of the policy was hit, and no markup took effect."""
    page = Page(browser, tmp_path)
    yield page
    assert not page.texts("img")
    assert not [each for each in browser.get_log("browser") if each["source"] != "network"]
    browser.get("about:blank")


def test_models_errors_and_counters(page, server):
    page.open(server)
    page.expect("tbody th", MODEL)
    page.expect("td.error", f"Op{MARKUP}")
    assert sorted(page.texts("td .state")) == ["Failed", "Ready", "Ready", "Ready", "Ready"]
    page.photograph("models")

    page.follow("digits")
    for rows in (1, 3, 3):
        server.post("digits", json_request(image=np.ones((rows, 1, 8, 8), np.float32))).outputs()
    page.expect(".tiles", "3 succeeded, 0 failed")
    page.expect(".bars", "1 row1 run3 rows2 runs")
    page.find("path.series-p99[d^=M]")  # drawn only for a second that had a rate
    page.photograph("live")


def test_a_request_gets_the_servers_answer(page, server):
    image = np.arange(64, dtype=np.float32).reshape(1, 1, 8, 8) % 5
    [want] = server.post("digits", json_request(image=image)).outputs().values()
    page.open(server, "digits", "Try a request")
    page.type("textarea", "1 2 3", Keys.CONTROL, Keys.ENTER)
    page.expect(".problem", "needs 64 values, which 3 cannot fill")
    page.type("textarea", json.dumps(image.astype(int).tolist()), Keys.CONTROL, Keys.ENTER)
    assert json.loads(f"[{page.find('pre').text}]") == want["data"]
    page.expect(".bars > :first-child", f"index {np.argmax(want['data'])}")
    page.photograph("request")
    page.type(".shape", "1, 2, 8, 8", Keys.ENTER)
    page.expect(".problem", "[1,2,8,8]")


@pytest.mark.parametrize(
    ("model", "typed", "shown"),
    [
        ("integers", "9007199254740993, -1", "9007199254740993, -1, 9007199254740993, -1"),
        ("strings", f"{MARKUP}\na, b", f'"{MARKUP}", "a, b", "{MARKUP}", "a, b"'),
        (MODEL, "NaN", "NaN, NaN, NaN, NaN"),
    ],
    ids=["integers", "strings", "nan"],
)
def test_values_come_back_as_typed(page, server, model, typed, shown):
    page.open(server, model, "Try a request")
    page.type("textarea", typed, Keys.CONTROL, Keys.ENTER)
    assert page.find("pre").text == shown
    assert page.texts("legend b") == [f"x{MARKUP}"]
    page.expect(".panel h3", f"y{MARKUP}")


def test_a_served_model_is_explained(page, server):
    page.open(server, MODEL, "Explain")
    page.type(".shape", "3x4", Keys.ENTER)
    assert page.find(".details h3").text == f"node{MARKUP}"
    facts = page.facts()
    assert (facts["Provider"], facts["Precision"], facts["Output"]) == ("kiln", "f32", "[3, 4]")
    page.photograph("explain")


def open_report(page, cli, model, path):
    onnx.save(model, path)
    report = page.folder / "report.html"
    profile = json.loads(cli("explain", path, "--seconds=0", "--json", "--html", report).stdout)
    page.browser.get(report.as_uri())
    return profile


def test_markup_stays_text_in_a_report(page, cli, tmp_path):
    path = tmp_path / f"{MARKUP}.onnx"
    path.parent.mkdir()
    open_report(page, cli, marked(), path)
    assert page.texts("h1") == [str(path)]
    assert page.texts(".details h3") == [f"node{MARKUP}"]
    assert page.facts()["Sources"] == f"node{MARKUP}"
    page.expect(".explain > p", f"x{MARKUP}")
    page.find(".switches :nth-child(2)").click()
    assert page.texts("td:first-child") == [f"node{MARKUP}"]


def test_a_large_graph_by_keyboard(page, cli, tmp_path):
    layers = open_report(page, cli, ladder(400), tmp_path / "ladder.onnx")["layers"]
    assert len(page.texts(".box")) == len(layers) > 1500
    slowest = max(layers, key=lambda layer: layer["time_ms"])
    assert page.texts(".details h3") == [slowest["name"]]
    quickest = min(range(len(layers)), key=lambda index: layers[index]["time_ms"])
    hot, cold = (page.find(each) for each in ("[aria-selected]", f"#layer-{quickest}"))
    assert len({box.value_of_css_property("background-color") for box in (hot, cold)}) == 2

    page.type("[type=search]", "TOP399")
    page.expect("[role=status]", "1 layer,")
    assert page.facts()["Reads"] == "join398"
    page.find(".graph").send_keys(Keys.HOME, Keys.DOWN, Keys.END)
    assert page.texts(".details h3") == [layers[-1]["name"]]
    page.find(".graph").send_keys(Keys.UP)
    assert page.texts(".details h3") == [layers[-2]["name"]]
    pane, box = page.find(".graph").rect, page.find("[aria-selected]").rect
    assert pane["y"] < box["y"] < pane["y"] + pane["height"] - box["height"]

    corners = page.browser.execute_script(
        "return [...document.querySelectorAll('.box')].map(b => [b.offsetTop, b.offsetLeft])"
    )
    for layer, (top, _) in zip(layers, corners, strict=True):
        assert all(corners[feeder][0] < top for feeder in layer["feeders"])
    rows, gaps = np.diff(sorted(corners), axis=0).T
    assert np.all((rows >= box["height"]) | (gaps >= box["width"]))

    page.find(".graph").send_keys("-")
    width = "return document.querySelector('[aria-selected]').getBoundingClientRect().width"
    assert page.browser.execute_script(width) < 0.9 * box["width"]

    page.type("[type=search]", "right39")
    page.find(".switches :nth-child(2)").click()
    page.find("th button").click()
    page.find(".pane").send_keys(*[Keys.DOWN] * 11, Keys.UP)
    assert page.texts(".details h3") == ["right398"]
