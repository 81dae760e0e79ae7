// SPDX-License-Identifier: MIT
// The table of all experiments, with its filters.

const PAGE_ROWS = 50;
const FILTERED_FIELDS = ["verdict", "kernel", "family", "device", "run"];
const controls = find("#filters").elements;
const searchText = rows.map((row) =>
  [...data.searched, "outcome", "standing"].map((field) => row[field]).join(" ").toLowerCase());
const orders = {
  newest: (a, b) => b.position - a.position,
  oldest: (a, b) => a.position - b.position,
  gain: (a, b) => (b.speedup ?? 0) - (a.speedup ?? 0),
};
const results = {
  "": () => true,
  won: hasWon,
  "not won": (row) => !hasWon(row) && (!["RECORDED", "DEFERRED"].includes(row.verdict) || row.reason === "no_gain"),
  waiting: (row) => row.waiting,
  lapsed: (row) => row.lapsed,
  failed: (row) => row.failed,
};
let listed = [];

const chosenFilters = () => Object.fromEntries([...controls].map(({ name, value }) => [name, value]));

function tableRow(row) {
  return html("tr", {},
    html("td", {}, badge(row.verdict)),
    html("td", {}, link(row.id, subject(row)), hint(`${row.id} on ${row.device}`)),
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
  const chosen = chosenFilters();
  const wanted = chosen.search.toLowerCase().split(/\s+/);
  listed = rows
    .filter(results[chosen.result])
    .filter((row) => FILTERED_FIELDS.every((field) => !chosen[field] || row[field] === chosen[field]))
    .filter((row) => wanted.every((word) => searchText[row.position].includes(word)))
    .sort(orders[chosen.order]);
  find("#table tbody").replaceChildren();
  showMore(PAGE_ROWS);
}

// What `choices` leaves out, or what the page no longer offers, goes back to its default.
function setFilters(choices) {
  for (const control of controls) {
    control.value = choices[control.name] ?? "";
    if (control.selectedIndex < 0) control.selectedIndex = 0;
  }
  applyFilters();
}

for (const field of FILTERED_FIELDS) {
  const values = [...new Set(rows.map((row) => row[field]))].filter(Boolean).sort();
  fill(controls[field], {}, values.map((value) => html("option", { value }, value)));
}
find("#more").addEventListener("click", () => showMore(4 * PAGE_ROWS));
find("#filters").addEventListener("submit", (event) => event.preventDefault());
