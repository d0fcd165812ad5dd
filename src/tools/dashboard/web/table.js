// A table that sorts by any column, at first by `sortedBy`. A column has a `title`, the row's
// `value`, and for numbers their `format`. `marks` has a row element for each of `rows`.
function tableView(rows, columns, sortedBy, choose) {
  const cell = (row, { value, format }, isFirst) => {
    if (format) return html("td.number", {}, format(value(row)));
    const link = isFirst && choose && html("button.link", {}, value(row));
    return html("td.clip", { title: value(row) }, link || value(row));
  };
  const marks = rows.map((row) =>
    html("tr", {}, columns.map((column, place) => cell(row, column, place === 0))),
  );
  const click = (event) => choose?.(marks.indexOf(event.target.closest("tr")));
  const body = html("tbody", { click });

  function sort(place) {
    const { value, format } = columns[place];
    const was = heads[place].getAttribute("aria-sort");
    const rises = was ? was === "descending" : !format;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[place].setAttribute("aria-sort", rises ? "ascending" : "descending");
    const values = rows.map(value);
    const compare = format ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    const order = [...rows.keys()].sort((a, b) => compare(values[a], values[b]) * (rises ? 1 : -1));
    show(body, order.map((index) => marks[index]));
  }
  const heads = columns.map(({ title, format }, place) =>
    html(format ? "th.number" : "th", {}, html("button.link", { click: () => sort(place) }, title)),
  );
  sort(columns.findIndex(({ title }) => title === sortedBy));

  const table = html("table", {}, html("thead", {}, html("tr", {}, heads)), body);
  function select(index) {
    body.querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (choose) marks[index].setAttribute("aria-current", true);
  }
  return { node: html("div.pane", {}, table), marks: choose ? marks : [], select };
}
