// The start of the page at /ui. The address names what it shows: #NAME/VERSION/TAB, or all models.

const TABS = { live: "Live", explain: "Explain", request: "Try a request" };
const FORMS = { explain: profileForm, request: requestForm };

const heading = html("h1.clip");
const health = html("span.end", { role: "status" });
const main = html("main");
let latest = { status: null, models: new Map() };
let page = null; // has `update`, and `shows` to tell it from other pages

function stateBadge({ state, reason }) {
  if (state === "READY") return html("span.state.good", {}, "Ready");
  if (state === "UNAVAILABLE" && reason !== "unloaded") return html("span.state.bad", {}, "Failed");
  const text = { LOADING: "Loading", UNLOADING: "Unloading" }[state] ?? "Not loaded";
  return html("span.state", {}, text);
}

const reasonOf = ({ reason }) => reason !== "unloaded" && reason;

function modelCells(model) {
  const { live, history } = model;
  const start = [html("td", {}, model.version || NOTHING), html("td", {}, stateBadge(model))];
  if (!live) return [start, html("td.error", { colspan: 8 }, reasonOf(model))];
  const { p50, p99 } = live.request_ms ?? {};
  const figures = [
    perSecond(rateNow(model)),
    duration(p50),
    duration(p99),
    live.waiting ?? NOTHING,
  ];
  return [
    start,
    html("td", { title: live.providers }, live.engine ?? "ensemble"),
    html("td.spark", {}, lines(history, ["rate"], topOf(history, ["rate"]))),
    [...figures, meanBatch(live), bytes(memoryOf(live))].map((text) => html("td.number", {}, text)),
  ];
}

function overview({ status, models }) {
  const all = [...models.values()];
  const served = all.filter((model) => model.live);
  const total = (count) => sum(served.map(count));
  const titles = [
    ["Model", "Version", "State", "Engine", "Recent rate"].map((title) => html("th", {}, title)),
    ["Rate", "p50", "p99", "Waiting", "Mean batch", "Memory"].map((title) =>
      html("th.number", {}, title),
    ),
  ];
  const row = (model) => {
    const link = html("a", { href: `#${model.key}/live` }, model.name);
    return html("tr", {}, html("th.wrap", { scope: "row" }, link), modelCells(model));
  };
  const head = html("thead", {}, html("tr", {}, titles));
  return [
    tiles([
      ["Ready", figure(served.length), `of ${plural(all.length, "version")}`],
      [
        "Requests",
        perSecond(total(rateNow)),
        `${figure(total(({ live }) => live.successes))} succeeded`,
      ],
      ["Failures", figure(total(({ live }) => live.failures)), "since loading"],
      ["Memory", bytes(status.resident_bytes), "of the whole process"],
    ]),
    html("div.card.scrolls", {}, html("table.models", {}, head, html("tbody", {}, all.map(row)))),
  ];
}

function overviewPage() {
  show(heading, "Models");
  show(main);
  return (snapshot) => refresh(main, overview(snapshot));
}

// Forms stay with their model, so that what was typed and measured is there on return.
async function showForm(stage, model, tab) {
  try {
    const sample = await ask("ui/inputs", { model: model.name, version: model.version });
    const signature = JSON.stringify(sample);
    if (model.forms?.signature !== signature) model.forms = { signature };
    show(stage, (model.forms[tab] ??= FORMS[tab](model, sample)));
  } catch (error) {
    show(stage, problem(error.message));
  }
}

function modelPage(model, tab) {
  const about = html("span.dim.wrap");
  const stage = html("div");
  const link = ([name, title]) =>
    html("a", { href: `#${model.key}/${name}`, "aria-current": name === tab && "page" }, title);
  const hadFocus = document.activeElement.closest("nav");
  show(
    heading,
    html("a", { href: "#" }, "Models"),
    " / ",
    model.name,
    model.version && html("span.dim", {}, ` version ${model.version}`),
  );
  show(main, html("nav.tabs", {}, model.live && Object.entries(TABS).map(link), about), stage);
  if (hadFocus) main.querySelector("[aria-current]")?.focus();
  if (model.live && Object.hasOwn(FORMS, tab)) showForm(stage, model, tab);

  return ({ status }) => {
    const { live } = model;
    refresh(about, stateBadge(model), live?.format && `${live.format} · ${live.providers}`);
    if (!live) refresh(stage, reasonOf(model) && problem(model.reason));
    else if (!Object.hasOwn(FORMS, tab)) refresh(stage, liveView(model, status.metrics));
  };
}

function render() {
  const { status, models, error } = latest;
  const state = error
    ? ["bad", `No answer: ${error}`]
    : status?.ready
      ? ["good", "Ready"]
      : ["dim", "Not ready"];
  refresh(health, html(`span.state.${state[0]}`, {}, state[1]));
  main.classList.toggle("stale", Boolean(error));
  if (!status) return;
  const [name, version, tab = "live"] = location.hash.slice(1).split("/");
  const model = models.get(`${name}/${version}`);
  const shows = model ? `${model.key}/${tab}/${Boolean(model.live)}` : "";
  if (page?.shows !== shows)
    page = { shows, update: model ? modelPage(model, tab) : overviewPage() };
  document.title = model ? `${model.name} · Kiln` : "Kiln";
  page.update(latest);
}

show(document.body, banner(heading, health), main);
addEventListener("hashchange", render);
watch((snapshot) => {
  latest = snapshot;
  render();
});
