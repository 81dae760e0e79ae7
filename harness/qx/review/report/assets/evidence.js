// SPDX-License-Identifier: MIT
// One experiment's evidence, unpacked when a link such as report.html#x1a2b3c4d asks for it.

const dialog = find("#evidence");

async function unpack(position) {
  const bytes = Uint8Array.from(atob(data.packs[Math.floor(position / data.packSize)]), (code) => code.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).json())[position % data.packSize];
}

const part = (heading, ...children) => html("section", {}, html("h3", {}, heading), ...children);
const words = (text) => html("p", { class: "words" }, text);

function diffView(diff) {
  const kind = (line) => /^(--- (a\/|\/dev)|\+\+\+ (b\/|\/dev))/.test(line) ? "file"
    : { "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? "";
  return html("pre", { class: "diff", tabindex: 0 },
    diff.trimEnd().split(/\r?\n/).map((line) => html("span", { class: kind(line) }, line)));
}

function nextSteps(row) {
  const applied = ["LANDED", "KEPT"].includes(row.verdict) && !row.standing;
  const commands = row.waiting ? [`accept ${row.id}`, `reject ${row.id} --why TEXT`] : applied ? [`revert ${row.id}`] : [];
  return commands.length && part("In a terminal", html("p", { class: "legend" },
    [...commands, `rerun ${row.id}`].map((command) => html("code", {}, `qx review ${command}`))));
}

function samplesPart(evidence) {
  const paired = evidence.samples.some((sides) => sides.length > 1);
  return part("Samples",
    hint(html("b", { class: "side0" }, "● incumbent"), paired && [", and to its right the ", html("b", { class: "side1" }, "■ candidate")],
      ". Lower is faster. A bar is a round’s median; far outliers sit on the top edge."),
    html("div", { class: "plots" }, evidence.samples.map((sides, index) => samplesFigure(evidence.timings[1][index][0], sides))));
}

function evidenceParts(row, evidence) {
  const related = row.related.map((id) => rowsById.get(id)).filter(Boolean);
  return [
    html("h2", { id: "evidence-title" }, subject(row)),
    html("p", {}, html("b", {}, row.outcome), ` on ${row.device}`, row.standing && `; ${row.standing}`),
    row.hypothesis && part("Hypothesis", words(row.hypothesis)),
    part(`Why ${row.verdict}`, words(row.explanation), evidence.waits.map((wait) => words(`It waits: ${wait}`))),
    nextSteps(row),
    evidence.gates && part("Correctness", table(...evidence.gates)),
    evidence.diagnostic && part("Diagnostic", html("pre", { tabindex: 0 }, evidence.diagnostic)),
    evidence.samples.length && [part("Timings", table(...evidence.timings), hint(evidence.measured)), samplesPart(evidence)],
    evidence.profile && part("Profile", words(evidence.profile)),
    evidence.diff && part("Change", diffView(evidence.diff)),
    related.length && part("Related", related.map((other) =>
      html("p", {}, badge(other.verdict), " ", html("a", { href: `#${other.id}` }, subject(other))))),
    evidence.decisions.length && part("Decisions on the way", evidence.decisions.map(([rule, outcome, reason]) =>
      hint(html("b", {}, `${rule}: ${outcome}. `), reason))),
    part("Provenance", html("dl", { class: "facts" },
      Object.entries(evidence.provenance).map(([label, fact]) => [html("dt", {}, label), html("dd", {}, fact)]))),
  ];
}

function stepThroughTable(by) {
  const place = listed.findIndex((row) => `#${row.id}` === location.hash);
  if (place >= 0 && listed[place + by]) location.replace(`#${listed[place + by].id}`);
}

async function followLink() {
  const row = rowsById.get(location.hash.slice(1));
  if (!row) return dialog.close();
  const evidence = await unpack(row.position);
  if (location.hash !== `#${row.id}`) return;
  const button = (click, ...label) => html("button", { type: "button", click }, ...label);
  const close = button(() => dialog.close(), "Close");
  dialog.replaceChildren();
  fill(dialog, {}, [
    html("div", { class: "top" }, badge(row.verdict), hint(row.id),
      button(() => stepThroughTable(-1), "←", html("span", {}, " Previous (k)")),
      button(() => stepThroughTable(1), html("span", {}, "Next (j) "), "→"), close),
    evidenceParts(row, evidence),
  ]);
  if (!dialog.open) dialog.showModal();
  close.focus();
  dialog.scrollTop = 0;
}

dialog.addEventListener("close", () => {
  // An address that names no element closes the evidence without scrolling the page.
  if (!dialog.open && rowsById.has(location.hash.slice(1))) location.replace("#-");
});
dialog.addEventListener("keydown", ({ key }) => ({ j: 1, k: -1 })[key] && stepThroughTable(key === "j" ? 1 : -1));
addEventListener("hashchange", followLink);
