// The two pictures of a profile: its graph, and a strip in which each layer is as wide as its time.
// Both call `choose(index)`, and have `select(index)` and an element per layer in `marks`.

const ZOOM_STEPS = { "-": 0.8, "+": 1.25, "=": 1.25 };
const LEAST_ZOOM = 0.2;
const LEGIBLE_ZOOM = 0.75;

function layerBox(layer, index, box, left) {
  const uses = layer.provider === "kiln" ? layer.kernel : `${layer.provider}: ${layer.kernel}`;
  return html(
    `div.box.heat${layer.within ? ".inner" : ""}`,
    {
      role: "option",
      id: `layer-${index}`,
      title: layer.name,
      "--x": `${box.x - left - BOX.width / 2}px`,
      "--y": `${box.y}px`,
    },
    html("b.clip", {}, layer.op, layer.calls > 1 && ` ×${layer.calls}`),
    html("span.number", {}, duration(layer.time_ms)),
    html("small.clip", {}, uses, layer.reason && html("span.flag", { title: layer.reason }, "!")),
    html("small.number", {}, layer.shape.join("×")),
  );
}

function graphView(layers, layout, choose) {
  const { boxes, feeders, readers, left, width, height } = layout;
  const marks = layers.map((layer, index) => layerBox(layer, index, boxes[index], left));
  const chosenEdges = svg("path", { class: "chosen" });
  const edges = svg(
    "svg",
    { width, height, viewBox: `${left} 0 ${width} ${height}`, "aria-hidden": true },
    readers.map((list, index) => list.length > 0 && svg("path", { d: layout.trunk(index) })),
    chosenEdges,
  );
  const reading = [...boxes.keys()].sort(
    (a, b) => boxes[a].y - boxes[b].y || boxes[a].x - boxes[b].x,
  );
  let selected = 0;
  let zoom; // chosen to fit once the pane has a size

  function zoomTo(factor) {
    zoom = Math.min(Math.max(factor, LEAST_ZOOM), 1);
    sheet.style.zoom = zoom;
  }

  function zoomBy(factor) {
    zoomTo(zoom * factor);
    select(selected);
  }

  function keydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in ZOOM_STEPS) return zoomBy(ZOOM_STEPS[event.key]);
    const place = reading.indexOf(selected);
    const nearest = (list) =>
      list.reduce((a, b) => (Math.abs(b - selected) < Math.abs(a - selected) ? b : a), list[0]);
    const moves = {
      ArrowUp: nearest(feeders[selected]) ?? reading[place - 1],
      ArrowDown: nearest(readers[selected]) ?? reading[place + 1],
      ArrowLeft: reading[place - 1],
      ArrowRight: reading[place + 1],
      PageUp: reading[Math.max(place - 10, 0)],
      PageDown: reading[place + 10] ?? reading.at(-1),
      Home: reading[0],
      End: reading.at(-1),
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    choose(moves[event.key] ?? selected);
  }

  function click(event) {
    const index = marks.indexOf(event.target.closest(".box"));
    if (index >= 0) choose(index);
  }

  const sizes = { "--box-width": `${BOX.width}px`, "--box-height": `${BOX.height}px` };
  const sheet = html("div.sheet", sizes, edges, marks);
  const pane = html(
    "div.pane.graph",
    { role: "listbox", tabindex: 0, "aria-label": "The optimised graph", keydown, click },
    sheet,
  );
  const zoomButton = (key, label) =>
    html("button", { "aria-label": label, click: () => zoomBy(ZOOM_STEPS[key]) }, key);
  const zoomer = html(
    "div.switches.zoom",
    {},
    zoomButton("-", "Zoom out"),
    zoomButton("+", "Zoom in"),
  );

  function select(index) {
    marks[selected].removeAttribute("aria-selected");
    selected = index;
    marks[index].setAttribute("aria-selected", true);
    pane.setAttribute("aria-activedescendant", marks[index].id);
    const incoming = feeders[index].map((feeder) => layout.route(feeder, index));
    chosenEdges.setAttribute(
      "d",
      incoming.join("") + (readers[index].length ? layout.trunk(index) : ""),
    );

    if (pane.isConnected) bringIntoSight(boxes[index]);
  }

  // Only the pane scrolls, and only if the box is out of sight.
  function bringIntoSight(box) {
    if (!zoom) zoomTo(Math.max(pane.clientWidth / width, LEGIBLE_ZOOM));
    const [x, y] = [zoom * (box.x - left), zoom * (box.y + BOX.height / 2)];
    const [toLeft, toTop] = [x - pane.clientWidth / 2, y - pane.clientHeight / 2];
    if (Math.abs(toLeft - pane.scrollLeft) > (pane.clientWidth - BOX.width) / 2)
      pane.scrollLeft = toLeft;
    if (Math.abs(toTop - pane.scrollTop) > pane.clientHeight / 2 - BOX.height)
      pane.scrollTop = toTop;
  }
  return { node: [pane, zoomer], marks, select };
}

function stripView(layers, choose) {
  let start = 0;
  const marks = layers.map((layer) => {
    const place = { x: `${100 * start}%`, width: `${100 * layer.share}%`, height: "100%" };
    start += layer.share;
    const title = svg("title", {}, `${layer.name}: ${duration(layer.time_ms)}`);
    return svg("rect", { class: layer.share > 0.002 ? "heat wide" : "heat", ...place }, title);
  });
  const cursor = svg("rect", { class: "cursor", height: "100%" });
  const click = (event) => marks.includes(event.target) && choose(marks.indexOf(event.target));
  const label = "The layers in the order that they ran, each as wide as its time";
  const node = svg(
    "svg",
    { class: "strip", role: "img", "aria-label": label, click },
    marks,
    cursor,
  );
  const select = (index) =>
    ["x", "width"].forEach((name) => cursor.setAttribute(name, marks[index].getAttribute(name)));
  return { node, marks, select };
}
