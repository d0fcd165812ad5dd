// The two forms of a model in service: one sends it a request, and one has it profiled.
// Each takes the model and what ui/inputs says of it.

const MOST_ELEMENTS = 1 << 24;
const SHOWN_ELEMENTS = 100;

const field = (label, control) => html("label", {}, html("span.dim.wrap", {}, label), control);
const shapeControl = (input) =>
  html("input.shape", { value: input.shape.join(", "), spellcheck: "false" });

function readShape(input, control) {
  const sizes = control.value.split(/[\s,x×[\]()]+/).filter(Boolean);
  if (sizes.every((size) => /^\d+$/.test(size))) return sizes.map(Number);
  throw new Error(`the shape of '${input.name}' must be sizes, as in 1, 128`);
}

// Shows what `act` returns, or what it throws, below the form.
function actionForm(kind, fields, verb, note, act, after) {
  const result = html("div.result");
  const button = html("button.primary", {}, verb);
  async function submit(event) {
    event.preventDefault();
    if (result.ariaBusy) return;
    result.ariaBusy = button.ariaDisabled = "true";
    show(result, await act().catch((error) => problem(error.message)));
    result.ariaBusy = button.ariaDisabled = null;
    after?.();
  }
  const keydown = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && button.click();
  const actions = html("div.actions", {}, button, html("span.dim", {}, note));
  return html(`div.${kind}`, {}, html("form.card", { submit, keydown }, fields, actions), result);
}

function profileForm({ name, version }, { inputs }) {
  const controls = inputs.map(shapeControl);
  let view;
  async function act() {
    const shapes = Object.fromEntries(
      inputs.map((input, i) => [input.name, readShape(input, controls[i])]),
    );
    view = explainView(await ask("ui/explain", { model: name, version, shapes }));
    return view.node;
  }
  const fields = inputs.map((input, i) => field(input.name, controls[i]));
  const note = "Runs on generated inputs for half a second, and gives way to requests.";
  return actionForm("profiler", fields, "Profile", note, act, () => view?.reveal());
}

// Numbers go as they were typed, since JavaScript would round large integers.
function inputJson(input, shape, text) {
  const values =
    input.datatype === "BYTES"
      ? text
          .replace(/\n$/, "")
          .split("\n")
          .map((line) => JSON.stringify(line))
      : text
          .split(/[\s,[\]]+/)
          .filter(Boolean)
          .map((value) => value.replace(/^(-?)\./, (_, sign) => `${sign}0.`).replace(/\.$/, ""));
  const count = shape.reduce((a, b) => a * b, 1);
  if (count > MOST_ELEMENTS)
    throw new Error(
      `'${input.name}' would have ${plural(count, "value")}; this form sends up to ${figure(MOST_ELEMENTS)}`,
    );
  if (count && (!values.length || count % values.length))
    throw new Error(
      `'${input.name}' needs ${plural(count, "value")}, which ${values.length} cannot fill by repeating`,
    );
  const data = count ? `${values},`.repeat(count / values.length).slice(0, -1) : "";
  const head = JSON.stringify({ name: input.name, datatype: input.datatype, shape });
  return `${head.slice(0, -1)},"data":[${data}]}`;
}

// Every scalar stays a string, as it was sent: a reply may hold large integers, and NaN.
const parseVerbatim = (text) =>
  JSON.parse(
    text.replace(/"(?:[^"\\]|\\.)*"|[-+.\w]+/g, (token) =>
      token[0] === '"' ? token : `"${token}"`,
    ),
  );

function outputPanel({ name, datatype, shape, data }) {
  const shown = data
    .slice(0, SHOWN_ELEMENTS)
    .map((value) => (datatype === "BYTES" ? JSON.stringify(value) : value));
  if (data.length > shown.length) shown.push(`and ${figure(data.length - shown.length)} more`);
  const isScores =
    /^B?FP?\d/.test(datatype) && data.length > 1 && data.length === Number(shape.at(-1));
  const best =
    isScores && [...data.keys()].filter((i) => isFinite(data[i])).sort((a, b) => data[b] - data[a]);
  return panel(
    [name, html("span.dim", {}, `${datatype} ${dims(shape)}`)],
    html("pre", {}, shown.join(", ")),
    isScores && [
      html("p.dim", {}, "Largest"),
      bars(best.slice(0, 5).map((i) => [`index ${i}`, +data[i], data[i]])),
    ],
  );
}

function requestForm({ name, version }, { inputs, sequences }) {
  const controls = inputs.map((input) => ({
    shape: shapeControl(input),
    values: html("textarea", { rows: 2, spellcheck: "false" }, input.element.replaceAll('"', "")),
  }));
  const fields = inputs.map((input, i) =>
    html(
      "fieldset",
      {},
      html(
        "legend.wrap",
        {},
        html("b", {}, input.name),
        html("span.dim", {}, ` ${input.datatype} ${input.pattern}`),
      ),
      field("Shape", controls[i].shape),
      field(input.datatype === "BYTES" ? "Strings, one to a line" : "Values", controls[i].values),
    ),
  );
  async function act() {
    const tensors = inputs.map((input, i) =>
      inputJson(input, readShape(input, controls[i].shape), controls[i].values.value),
    );
    const path = `v2/models/${encodeURIComponent(name)}/versions/${version}/infer`;
    const sequence_id = Math.ceil(Math.random() * (2 ** 31 - 1));
    const parameters = sequences ? { sequence_id, sequence_start: true, sequence_end: true } : {};
    const start = performance.now();
    const text = await call(
      path,
      `{"parameters":${JSON.stringify(parameters)},"inputs":[${tensors}]}`,
    );
    const took = html(
      "p.dim",
      { role: "status" },
      `Answered in ${duration(performance.now() - start)}, as this browser saw it.`,
    );
    return [took, html("div.panels", {}, parseVerbatim(text).outputs.map(outputPanel))];
  }
  return actionForm("requester", fields, "Send", "Values are repeated to fill the shape.", act);
}
