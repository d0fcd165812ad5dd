// What a model is doing now.

// The time that a chart covers grows with the history.
const spanOf = (history) =>
  [15_000, 30_000, 60_000].find((ms) => !(history.at(-1)?.now - history[0]?.now > ms)) ??
  HISTORY_MS;

// `series` are names in the samples of `history`. A line breaks where a sample has no value.
function lines(history, series, top) {
  const [end, span] = [history.at(-1)?.now, spanOf(history)];
  const line = (name) => {
    const point = (sample, i) => {
      if (sample[name] == null) return "";
      const at = `${100 - (100 * (end - sample.now)) / span} ${100 - (100 * sample[name]) / top}`;
      return history[i - 1]?.[name] == null ? `M${at}h0` : `L${at}`;
    };
    return svg("path", { class: `series-${name}`, d: history.map(point).join("") });
  };
  const frame = {
    class: "lines",
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    "aria-hidden": true,
  };
  return svg("svg", frame, series.map(line));
}

// The next of 1, 2 and 5 times a power of ten.
function topOf(history, series) {
  const most = largest(history.flatMap((sample) => series.map((name) => sample[name] ?? 0))) || 1;
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [1, 2, 5, 10].find((step) => step * power >= most);
}

const panel = (title, ...children) =>
  html("section.card.panel", {}, html("h3", {}, title), children);

// `labels` maps each series to its name in the legend.
function chart(title, history, labels, format) {
  const series = Object.keys(labels);
  const top = topOf(history, series);
  const legend = series.map((name) => html(`span.key.series-${name}`, {}, labels[name]));
  return panel(
    [title, legend],
    html("small.dim", {}, format(top)),
    html("div.plot", {}, lines(history, series, top)),
    html(
      "div.axis.dim",
      {},
      html("small", {}, `${spanOf(history) / 1000} s ago`),
      html("small", {}, "now"),
    ),
  );
}

const rateNow = (model) => (model.live && model.history.at(-1)?.rate) ?? null;
const perSecond = (rate) => (rate == null ? NOTHING : `${figure(rate)}/s`);
const memoryOf = (live) => live?.memory && sum(Object.values(live.memory));

function meanBatch({ batches }) {
  const runs = sum(batches.map((batch) => batch.runs));
  return runs ? figure(sum(batches.map((batch) => batch.rows * batch.runs)) / runs) : NOTHING;
}

function stagesPanel(live) {
  const percentiles = ["p50", "p90", "p99"];
  const row = ([title, times]) =>
    html(
      "tr",
      {},
      html("td", {}, title),
      percentiles.map((p) => html("td.number", {}, duration(times?.[p]))),
    );
  const stages = {
    "Whole request": live.request_ms,
    "In the queue": live.queue_ms,
    "In the model": live.compute_ms,
  };
  const head = html(
    "tr",
    {},
    html("th", {}, "Stage"),
    percentiles.map((p) => html("th.number", {}, p)),
  );
  return panel("The last 1,024 requests", html("table", {}, head, Object.entries(stages).map(row)));
}

function batchesPanel({ batches }) {
  const bar = ({ rows, runs }) => [plural(rows, "row"), runs, plural(runs, "run")];
  return panel(
    "Batch sizes",
    batches.length ? bars(batches.map(bar)) : html("p.dim", {}, "No run yet."),
  );
}

function liveView(model, hasMetrics) {
  const { live, history } = model;
  const memory = Object.entries(live.memory ?? {}).map(([kind, count]) => [
    kind,
    count,
    bytes(count),
  ]);
  return [
    tiles([
      [
        "Requests",
        perSecond(rateNow(model)),
        `${figure(live.successes)} succeeded, ${figure(live.failures)} failed`,
      ],
      ["Median latency", duration(live.request_ms?.p50), `p99 ${duration(live.request_ms?.p99)}`],
      ["Waiting", live.waiting ?? NOTHING, `mean batch ${meanBatch(live)}`],
      ["Memory", bytes(memoryOf(live)), `loaded in ${duration(live.load_ms)}`],
    ]),
    html(
      "div.panels",
      {},
      chart("Requests a second", history, { rate: "succeeded", failing: "failed" }, figure),
      hasMetrics && chart("Latency", history, { p50: "p50", p90: "p90", p99: "p99" }, duration),
      hasMetrics && chart("Queue", history, { waiting: "requests waiting" }, figure),
      hasMetrics && stagesPanel(live),
      batchesPanel(live),
      memory.length > 0 && panel("Memory", bars(memory)),
    ),
    !hasMetrics &&
      html(
        "p.dim",
        {},
        "Latency, queues and memory are metrics, which this server does not offer at this address.",
      ),
  ];
}
