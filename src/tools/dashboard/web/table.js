// A table that sorts by any column, at first by `sortedBy`. A column has a `title` and the row's
// `value`; for numbers a `format`, and for text a `width` in pixels. `marks` has an element for each
// row. With `choose`, rows can be selected.
function tableView(rows, columns, sortedBy, choose) {
  const cell = (row, { value, format }) =>
    format
      ? html("td.number", {}, format(value(row)))
      : html("td.clip", { title: value(row) }, html("bdi", {}, value(row)));
  const marks = rows.map((row) =>
    html(
      "tr",
      {},
      columns.map((column) => cell(row, column)),
    ),
  );
  let [order, selected] = [[], 0];

  function sort(place) {
    const { value, format } = columns[place];
    const was = heads[place].getAttribute("aria-sort");
    const rises = was ? was === "descending" : !format;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[place].setAttribute("aria-sort", rises ? "ascending" : "descending");
    const values = rows.map(value);
    const compare = format ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    order = [...rows.keys()].sort((a, b) => compare(values[a], values[b]) * (rises ? 1 : -1));
    show(
      body,
      order.map((index) => marks[index]),
    );
  }

  function select(index) {
    marks[selected].removeAttribute("aria-current");
    selected = index;
    marks[index].setAttribute("aria-current", true);
  }

  function keydown(event) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const shown = order.filter((index) => !marks[index].classList.contains("unmatched"));
    choose(shown[shown.indexOf(selected) + step] ?? selected);
    marks[selected].scrollIntoView({ block: "nearest" });
  }

  const click = (event) =>
    event.target !== body && choose(marks.indexOf(event.target.closest("tr")));
  const body = html("tbody", choose && { click });
  const heads = columns.map(({ title, format }, place) =>
    html(format ? "th.number" : "th", {}, html("button.link", { click: () => sort(place) }, title)),
  );
  sort(columns.findIndex(({ title }) => title === sortedBy));

  const widths = columns.map(({ width = 70 }) => width);
  const sizes = {
    "--columns": widths.map((width) => `minmax(${width}px, ${width}fr)`).join(" "),
    "--least-width": `${sum(widths)}px`,
  };
  const table = html("table", sizes, html("thead", {}, html("tr", {}, heads)), body);
  const node = html("div.pane", { tabindex: 0, keydown: choose && keydown }, table);
  return choose ? { node, marks, select } : { node, marks: [], select() {} };
}
