// SPDX-License-Identifier: MIT
// The table with its filters, and the page's start.

const PAGE_ROWS = 50;
const filters = [...document.querySelectorAll("#filters select[name]")];
const searchText = rows.map((row) =>
  [...data.searched, "outcome", "standing"].map((field) => row[field]).join(" ").toLowerCase());
const orders = {
  newest: (a, b) => b.position - a.position,
  oldest: (a, b) => a.position - b.position,
  gain: (a, b) => (b.speedup ?? 0) - (a.speedup ?? 0),
};
let listed = [];

function tableRow(row) {
  return html("tr", {},
    html("td", {}, badge(row.verdict)),
    html("td", {}, html("a", { href: `#${row.id}` }, subject(row)), hint(`${row.id} on ${row.device}`)),
    html("td", {}, row.speedup ? html("b", {}, row.outcome) : row.outcome, hint(row.standing)),
    html("td", { class: "hint" }, row.when));
}

function showMore(count) {
  const body = find("#table tbody");
  fill(body, {}, listed.slice(body.rows.length, body.rows.length + count).map(tableRow));
  find("#more").hidden = body.rows.length === listed.length;
  find("#count").textContent = `${listed.length} of ${rows.length} match` +
    (body.rows.length < listed.length ? `; the first ${body.rows.length} are shown` : "");
}

function applyFilters() {
  const wanted = find("#search").value.toLowerCase().split(/\s+/);
  listed = rows
    .filter((row) => filters.every(({ name, value }) => !value || row[name] === value))
    .filter((row) => wanted.every((word) => searchText[row.position].includes(word)))
    .sort(orders[find("#order").value]);
  find("#table tbody").replaceChildren();
  showMore(PAGE_ROWS);
}

function listFamily(title) {
  for (const filter of filters) filter.value = filter.name === "family" ? title : "";
  find("#search").value = "";
  applyFilters();
  find("#experiments").scrollIntoView();
  find("#filters [name=family]").focus();
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
}

function showFigures(section, figures, otherwise) {
  fill(find(`${section} .plots`), {}, figures.length ? figures : [html("p", { class: "card hint" }, otherwise)]);
}

for (const filter of filters) {
  const values = [...new Set(rows.map((row) => row[filter.name]))].filter(Boolean).sort();
  fill(filter, {}, values.map((value) => html("option", { value }, value)));
}
find("#filters").addEventListener("input", applyFilters);
find("#more").addEventListener("click", () => showMore(4 * PAGE_ROWS));
find("#theme").addEventListener("click", switchTheme);
for (const button of document.querySelectorAll("[data-family]")) {
  button.addEventListener("click", () => listFamily(button.dataset.family));
}
addEventListener("keydown", (event) => {
  if (event.key !== "/" || dialog.open || event.target === find("#search")) return;
  event.preventDefault();
  find("#search").focus();
});

applyFilters();
showFigures("#progress",
  data.setups.flatMap((setup) => Object.entries(setup.kernels).map(([name, tracks]) => progressFigure(name, tracks, setup))),
  "Nothing has been timed yet.");
showFigures("#roofline",
  data.setups.filter((setup) => setup.roofline && Object.keys(setup.kernels).length).map(rooflineFigure),
  "No record holds both a timing and the device’s roofline yet.");
followLink();
