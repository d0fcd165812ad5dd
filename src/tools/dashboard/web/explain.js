// The view of one profile, as `kiln explain --json` writes it.

const usesOf = (row) => `${row.isa} ${row.precision}`.trim();

const KERNEL_COLUMN = { title: "Kernel", value: (row) => row.kernel, width: 170 };
const COST_COLUMNS = [
  { title: "Time", value: (row) => row.time_ms, format: duration },
  { title: "Share", value: (row) => row.share, format: percent },
  { title: "Floor", value: (row) => row.floor_ms, format: duration },
  { title: "Gap", value: (row) => row.gap_ms, format: duration },
  { title: "Provider", value: (row) => row.provider, width: 100 },
  { title: "Uses", value: usesOf, width: 100 },
];
const LAYER_COLUMNS = [
  { title: "Layer", value: (layer) => layer.name, width: 270 },
  KERNEL_COLUMN,
  ...COST_COLUMNS,
  { title: "Operator", value: (layer) => layer.op, width: 140 },
  { title: "Why no faster kernel", value: (layer) => layer.reason ?? "", width: 260 },
];
const KERNEL_COLUMNS = [
  KERNEL_COLUMN,
  { title: "Layers", value: (row) => row.layers, format: figure },
  ...COST_COLUMNS,
];

function profileTiles(profile) {
  const { layers, total_ms, floor_ms } = profile;
  const counts = new Map();
  for (const { provider } of layers) counts.set(provider, (counts.get(provider) ?? 0) + 1);
  const providers = [...counts]
    .map(([provider, count]) => `${figure(count)} on ${provider}`)
    .join(", ");
  const isas = counts.has("kiln") ? [profile.isa] : [];
  const inputs = profile.inputs.map(({ name, shape }) => `${name} ${dims(shape)}`);
  return [
    tiles([
      ["Time", duration(total_ms), `medians of ${plural(profile.runs, "run")}`],
      [
        "Floor",
        duration(floor_ms || null),
        floor_ms ? `${percent(floor_ms / total_ms)} of the time` : "not known",
      ],
      ["Layers", figure(layers.length), providers],
      ["Engine", profile.engine, [...isas, plural(profile.threads, "thread")].join(", ")],
    ]),
    html("p.dim.wrap", {}, [profile.cpu, ...inputs].join(" · ")),
  ];
}

function rateOf({ time_ms, multiply_adds, bytes: moved }) {
  if (time_ms < 0.001) return null; // mostly the clock's own cost
  if (multiply_adds) return `${figure((2 * multiply_adds) / time_ms / 1e6)} GFLOP/s`;
  return moved && `${figure(moved / time_ms / 1e6)} GB/s`;
}

function layerDetails(layers, layout, index, choose) {
  const layer = layers[index];
  const list = (items) =>
    items.length &&
    html(
      "ul",
      {},
      items.map((item) => html("li", {}, item)),
    );
  const link = (other) => html("button.link", { click: () => choose(other) }, layers[other].name);
  return [
    html("h3", {}, layer.name),
    layer.reason && html("p.reason", {}, html("b", {}, "Why no faster kernel: "), layer.reason),
    facts([
      ["Operator", layer.op],
      ["Provider", layer.provider],
      ["Kernel", layer.kernel],
      ["Instructions", layer.isa],
      ["Precision", layer.precision],
      ["Output", dims(layer.shape)],
      ["Within", layer.within && `${layer.within}, ${plural(layer.calls, "call")}`],
      ["Time", `${duration(layer.time_ms)}, ${percent(layer.share)} of the run`],
      ["Floor", layer.bound && `${duration(layer.floor_ms)}, set by ${layer.bound}`],
      ["Gap", layer.bound && (layer.gap_ms ? duration(layer.gap_ms) : "below the floor")],
      ["Rate", rateOf(layer)],
      ["Sources", list(layer.sources) || (layer.provider === "kiln" && "added by Kiln")],
      ["Reads", list(layout.feeders[index].map(link))],
      ["Read by", list(layout.readers[index].map(link))],
    ]),
  ];
}

// Once its `node` is in the document, call `reveal` to scroll to the selected layer.
function explainView(profile) {
  const { layers } = profile;
  if (!layers.length) return { node: html("p.dim", {}, "No layer ran."), reveal() {} };
  const layout = layOut(layers);
  const times = layers.map((layer) => layer.time_ms);
  const searchable = layers.map((layer) =>
    [
      layer.name,
      layer.op,
      layer.provider,
      layer.kernel,
      usesOf(layer),
      layer.reason,
      ...layer.sources,
    ]
      .join("\n")
      .toLowerCase(),
  );
  let selected = times.indexOf(largest(times));
  let matches = layers.map(() => true);
  let pane;

  // Panes are made on first need, since a table of thousands of layers takes a moment.
  const makers = {
    Graph: () => graphView(layers, layout, choose),
    Layers: () => tableView(layers, LAYER_COLUMNS, "Time", choose),
    Kernels: () => tableView(profile.kernels, KERNEL_COLUMNS, "Time"),
  };
  const panes = {};
  const strip = stripView(layers, choose);
  const stage = html("div.stage.card");
  const details = html("aside.card.details", {
    "aria-live": "polite",
    "aria-label": "Selected layer",
  });
  const found = html("span.dim", { role: "status" });
  const search = html("input", {
    type: "search",
    placeholder: "Find a layer, node or kernel",
    "aria-label": "Find a layer, node or kernel. Enter goes to the next",
    input: filter,
    keydown: (event) => event.key === "Enter" && chooseMatch(selected + 1),
  });
  const measure = html(
    "select",
    { "aria-label": "Colour", change: paint },
    html("option", { value: "time_ms" }, "Colour by time"),
    html("option", { value: "gap_ms" }, "Colour by gap to the floor"),
  );
  const switches = Object.keys(makers).map((name) =>
    html("button", { click: () => open(name) }, name),
  );

  function choose(index) {
    selected = index;
    strip.select(index);
    pane.select(index);
    const hadFocus = details.contains(document.activeElement);
    show(details, layerDetails(layers, layout, index, choose));
    if (hadFocus) details.querySelector("button").focus({ preventScroll: true });
  }

  function chooseMatch(from) {
    const next = matches.indexOf(true, from);
    if (matches.includes(true)) choose(next < 0 ? matches.indexOf(true) : next);
  }

  function paint() {
    const most = largest(layers.map((layer) => layer[measure.value])) || 1;
    for (const { marks } of [strip, pane])
      marks.forEach((mark, index) => {
        mark.style.setProperty("--heat", (layers[index][measure.value] / most).toFixed(2));
        mark.classList.toggle("unmatched", !matches[index]);
      });
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    matches = searchable.map((text) => words.every((word) => text.includes(word)));
    const hits = layers.filter((_, index) => matches[index]);
    const share = percent(sum(hits.map((layer) => layer.share)));
    show(found, words.length > 0 && `${plural(hits.length, "layer")}, ${share} of the time`);
    paint();
    chooseMatch(selected);
  }

  function open(name) {
    pane = panes[name] ??= makers[name]();
    switches.forEach((each) => each.setAttribute("aria-pressed", each.textContent === name));
    paint();
    show(stage, pane.node);
    choose(selected);
  }

  open("Graph");
  const legend = html("span.legend.dim", { "aria-hidden": true }, "least", html("i"), "most");
  const node = html(
    "section.explain",
    {},
    profileTiles(profile),
    strip.node,
    html("div.toolbar", {}, html("div.switches", {}, switches), search, found, legend, measure),
    html("div.split", {}, stage, details),
  );
  function reveal() {
    node.scrollIntoView({ block: "nearest" });
    choose(selected);
  }
  return { node, reveal };
}
