// SPDX-License-Identifier: MIT
// The records, and the only way in which they enter the page: as text nodes and attribute values.

const data = JSON.parse(document.getElementById("data").textContent);
const rows = data.rows.map((row, position) => ({ ...row, position }));
const rowsById = new Map(rows.map((row) => [row.id.toLowerCase(), row]));
const find = (selector) => document.querySelector(selector);

// Characters that reorder their line could make a diff read as other code than it is.
const inert = (text) => String(text).replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd");

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) {
    if (child) node.append(child instanceof Node ? child : inert(child));
  }
  return node;
}

function refill(node, children) {
  node.replaceChildren();
  fill(node, {}, children);
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const hint = (...children) => html("p", { class: "hint" }, ...children);
const badge = (verdict) =>
  html("span", { class: `badge ${verdict}`, title: data.meanings[verdict] }, `${data.marks[verdict]} ${verdict}`);
const subject = (row) => (row.title.includes(row.kernel ?? "") ? row.title : `${row.kernel}: ${row.title}`);

const link = (id, ...label) => html("a", { href: `#${id}` }, label.length ? label : id);
const hasWon = (row) => ["LANDED", "KEPT", "CANDIDATE"].includes(row.verdict);

// Columns that are empty in every row are left out. On a phone a row becomes a block, and each cell names its column.
function table(head, body) {
  const columns = head.map((_, column) => column).filter((column) => body.some((row) => row[column]));
  const cell = (content, label) =>
    html("td", { "data-label": label, class: ["pass", "fail"].includes(content) ? content : "" }, content);
  return html("div", { class: "scrolls" },
    html("table", { class: "stacks" },
      html("thead", {}, html("tr", {}, columns.map((column) => html("th", {}, head[column])))),
      html("tbody", {}, body.map((row) => html("tr", {}, columns.map((column) => cell(row[column], head[column])))))));
}
