// The start of the file that `kiln explain --html` saves.

const profile = JSON.parse(document.getElementById("profile").textContent);
const view = explainView(profile);
document.title = `${profile.model} · Kiln`;
show(
  document.body,
  banner(html("h1.clip", {}, profile.model), html("span.dim.end", {}, profile.version)),
  html("main", {}, view.node),
);
view.reveal();
