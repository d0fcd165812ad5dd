// The server's calls, and the history of its counters.

const ROOT = location.pathname.replace(/ui\/?$/, ""); // a proxy may add a prefix
const POLL_MS = 1000;
const POLLS_PER_INDEX = 5; // which reads the repository's folders
const HISTORY_MS = 120_000;

// POSTs if there is a body. Returns the reply's text, or throws the server's own message.
async function call(path, body, signal) {
  const post = body && { method: "POST", body, headers: { "Content-Type": "application/json" } };
  const reply = await fetch(ROOT + path, { cache: "no-store", signal, ...post });
  const text = await reply.text();
  if (reply.ok) return text;
  throw new Error(
    text.startsWith('{"error"') ? JSON.parse(text).error : `HTTP status ${reply.status}`,
  );
}

const ask = async (path, body, signal) =>
  JSON.parse(await call(path, JSON.stringify(body), signal));

const keyOf = ({ name, version }) => `${encodeURIComponent(name)}/${version ?? ""}`;

// Counts start again when a version is reloaded.
function record(model, live, now) {
  const perSecond = (name) =>
    (1000 * Math.max(live[name] - model.live[name], 0)) / (now - model.seen);
  if (model.live) {
    const rate = perSecond("successes");
    const latency = rate ? live.request_ms : null;
    model.history.push({
      now,
      rate,
      failing: perSecond("failures"),
      waiting: live.waiting,
      ...latency,
    });
    model.history = model.history.filter((sample) => sample.now > now - HISTORY_MS);
  }
  Object.assign(model, { live, seen: now, state: "READY", reason: "" });
}

// Calls `update({status, models, error})` every second while the page is in sight. `models` maps
// keys to the rows of the repository's index, each with its `history` and any `live` counters.
async function watch(update) {
  let [status, index, models] = [null, [], new Map()];
  for (let polls = 0; ; polls++) {
    let error = null;
    try {
      const signal = AbortSignal.timeout(10 * POLL_MS);
      status = await ask("ui/status", undefined, signal);
      const now = performance.now();
      const served = new Map(status.models.map((live) => [keyOf(live), live]));
      const ready = index.filter((row) => row.state === "READY");
      const isStale = ready.length !== served.size || ready.some((row) => !served.has(keyOf(row)));
      if (isStale || polls % POLLS_PER_INDEX === 0)
        index = await ask("v2/repository/index", {}, signal);
      const before = models;
      models = new Map();
      for (const { name, version, state, reason } of index) {
        const key = keyOf({ name, version });
        const model = Object.assign(before.get(key) ?? { history: [] }, {
          key,
          name,
          version,
          state,
          reason,
        });
        if (served.has(key)) record(model, served.get(key), now);
        else model.live = null;
        models.set(key, model);
      }
    } catch (failure) {
      error = failure.message;
    }
    update({ status, models, error });
    do await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    while (document.hidden);
  }
}
