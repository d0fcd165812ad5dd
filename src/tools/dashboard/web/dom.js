// Elements and figures. The Makefile joins the files of this folder into one module for each page.
// Strings only ever become text nodes and attribute values, and the pages' policy enforces that.

// A function is an event's listener, "--name" is a CSS variable, and false or null is left out.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity))
    if (child !== false && child != null) node.append(child);
  return node;
}

// As in html("td.number.dim", {title: "..."}, "text").
function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return fill(node, attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function show(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

// As `show`, for content without listeners. It keeps the nodes that it can, and so what is
// focused, selected or scrolled in them.
function refresh(node, ...children) {
  const fresh = [...html("div", {}, ...children).childNodes];
  while (node.childNodes.length > fresh.length) node.lastChild.remove();
  fresh.forEach((child, i) => {
    const old = node.childNodes[i];
    if (!old) node.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.cloneNode().isEqualNode(child.cloneNode())) refresh(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
}

const NOTHING = "–";

function figure(value) {
  return value >= 100 ? Math.round(value).toLocaleString("en") : `${+value.toPrecision(3)}`;
}

function scaled(value, step, units) {
  if (value == null) return NOTHING;
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${figure(value)} ${units[unit]}`;
}

const duration = (ms) => (ms === 0 ? "0" : scaled(ms && ms * 1e6, 1000, ["ns", "µs", "ms", "s"]));
const bytes = (count) => scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const dims = (shape) => `[${shape.join(", ")}]`;
const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Each is [label, value, note].
function tiles(items) {
  const tile = ([label, value, note]) =>
    html("div.card", {}, html("dt", {}, label), html("dd", {}, value), html("dd.dim", {}, note));
  return html("dl.tiles", {}, items.map(tile));
}

// Each is [label, value]; those without a value are left out.
function facts(items) {
  const fact = ([label, value]) => [html("dt", {}, label), html("dd", {}, value)];
  return html("dl.facts", {}, items.filter(([, value]) => value).map(fact));
}

// Each is [label, amount, text].
function bars(items) {
  const most = largest(items.map(([, amount]) => amount)) || 1;
  const bar = ([label, amount, text]) => [
    html("span.clip", {}, label),
    html("span.bar", { "--part": Math.max(amount, 0) / most }),
    html("span.number", {}, text),
  ];
  return html("div.bars", {}, items.map(bar));
}

const problem = (text) => html("p.problem", { role: "alert" }, text);

function banner(...children) {
  return html("header", {}, html("a.brand", { href: "#" }, "Kiln"), children);
}
