// SPDX-License-Identifier: MIT
// The choice of device, the browser's history, and the page's start.
//
// Each step of the history holds the device and the filters, so that Back and a reload bring back what was shown.
// `depth` counts the steps that opened evidence, all of which Close takes back.

let device = null;
let depth = 0;
let isClosing = false;

const remember = () => history.replaceState({ device, depth, filters: chosenFilters() }, "");

function showFigures(section, figures, otherwise) {
  find(`${section} .device`).textContent = device ? `on ${device}` : "";
  refill(find(`${section} .plots`), figures.length ? figures : [html("p", { class: "card hint" }, otherwise)]);
}

function showDevice(name) {
  const place = Math.max(data.boards.findIndex((each) => each.device === name), 0);
  const board = data.boards[place] ?? { device: "", kernels: [], rooflines: [] };
  if (board.device === device) return;
  device = board.device;
  document.querySelectorAll(".board").forEach((each, index) => (each.hidden = index !== place));
  document.querySelectorAll("#devices button").forEach((each, index) => each.setAttribute("aria-pressed", index === place));
  showFigures("#progress", board.kernels.map(([kernel, now]) => progressFigure(device, kernel, now)), "No kernel has a record yet.");
  showFigures("#roofline", board.rooflines.map(rooflineFigure), "No record has timed today’s code beside the device’s roofline.");
}

// A step that a link has just made holds nothing yet, and takes over what is shown.
function followHistory() {
  const saved = history.state;
  depth = saved?.depth ?? (linkedId() && device !== null ? depth + 1 : 0);
  if (isClosing && linkedId()) history.replaceState(saved, "", location.pathname + location.search);
  isClosing = false;
  // Rebuilding the table would take the focus from the link that opened the evidence.
  if (device === null || (saved && JSON.stringify(saved.filters) !== JSON.stringify(chosenFilters()))) {
    setFilters(saved?.filters ?? {});
  }
  showDevice(saved?.device ?? device);
  remember();
  showEvidence();
}

function closeEvidence() {
  if (dialog.open || !linkedId()) return;
  isClosing = true;
  if (depth) history.go(-depth);
  else followHistory();
}

function list(name, value) {
  setFilters({ [name]: value });
  remember();
  find("#experiments").scrollIntoView();
  controls[name].focus();
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (dialog.open && ["j", "k"].includes(event.key)) step(event.key === "j" ? 1 : -1);
  if (!dialog.open && event.key === "/" && event.target !== controls.search) {
    event.preventDefault();
    controls.search.focus();
  }
}

const andRemember = (action) => () => {
  action();
  remember();
};

fill(find("#devices"), {}, data.boards.length < 2 ? [] : data.boards.map((board) =>
  html("button", { type: "button", click: andRemember(() => showDevice(board.device)) }, board.device)));
for (const name of ["family", "result"]) {
  for (const button of document.querySelectorAll(`[data-${name}]`)) {
    button.addEventListener("click", () => list(name, button.dataset[name]));
  }
}
find("#filters").addEventListener("input", andRemember(applyFilters));
find("#theme").addEventListener("click", switchTheme);
find("#previous").addEventListener("click", () => step(-1));
find("#next").addEventListener("click", () => step(1));
find("#close").addEventListener("click", () => dialog.close());
dialog.addEventListener("close", closeEvidence);
addEventListener("keydown", onKey);
addEventListener("popstate", followHistory);
followHistory();
