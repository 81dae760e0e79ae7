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
  const commands = row.waiting ? [`accept ${row.id}`, `reject ${row.id} --why TEXT`] : row.applied ? [`revert ${row.id}`] : [];
  if (commands.length && row.kernel) commands.push(`rerun ${row.id}`);
  return commands.length && part("In a terminal",
    html("p", { class: "legend" }, commands.map((command) => html("code", {}, `qx review ${command}`))));
}

function samplesPart(evidence) {
  const figures = evidence.samples.map((sides, index) => sides.length && samplesFigure(evidence.timings[1][index][0], sides));
  return figures.some(Boolean) && part("Samples",
    hint("Lower is faster. A bar is a round’s median; far outliers sit on the top edge."),
    html("div", { class: "plots" }, figures));
}

function evidenceParts(row, evidence) {
  const related = row.related.map((id) => rowsById.get(id.toLowerCase())).filter(Boolean);
  return [
    html("h2", { id: "evidence-title" }, subject(row)),
    html("p", {}, html("b", {}, row.outcome), ` on ${row.device}`, row.standing && `; ${row.standing}`),
    row.hypothesis && part("Hypothesis", words(row.hypothesis)),
    part(`Why ${row.verdict}`, words(row.explanation), evidence.waits.map((wait) => words(`It waits: ${wait}`))),
    nextSteps(row),
    (evidence.gates || evidence.allowances.length) &&
      part("Correctness", evidence.gates && table(...evidence.gates), evidence.allowances.map(words)),
    evidence.diagnostic && part("Diagnostic", html("pre", { tabindex: 0 }, evidence.diagnostic)),
    evidence.samples.length && [part("Timings", table(...evidence.timings), hint(evidence.measured)), samplesPart(evidence)],
    evidence.profile && part("Profile", words(evidence.profile)),
    evidence.diff && part("Change", diffView(evidence.diff)),
    related.length && part("Related", related.map((other) =>
      html("p", {}, badge(other.verdict), " ", link(other.id, subject(other))))),
    evidence.decisions.length && part("Decisions on the way", evidence.decisions.map(([rule, outcome, reason]) =>
      hint(html("b", {}, `${rule}: ${outcome}. `), reason))),
    part("Provenance", html("dl", { class: "facts" },
      Object.entries(evidence.provenance).map(([label, fact]) => [html("dt", {}, label), html("dd", {}, fact)]))),
  ];
}

function missingParts(id) {
  const scope = data.selection ? `It holds only experiments ${data.selection}.` : "It may be newer than the page.";
  return [
    html("h2", { id: "evidence-title" }, `This page has no experiment ${id}`),
    html("p", {}, `${scope} Check the id with `, html("code", {}, "qx review show ID"),
      ", or write the page again with ", html("code", {}, "qx report"), "."),
  ];
}

// The id in the address. A section's name is none.
function linkedId() {
  const id = location.hash.slice(1);
  return id && !document.getElementById(id) ? id : null;
}

// In the table's order; and past its filters where they leave this experiment out.
function neighbour(by) {
  const row = rowsById.get(linkedId()?.toLowerCase());
  const order = listed.includes(row) ? listed : rows.toReversed();
  return row && order[order.indexOf(row) + by];
}

function step(by) {
  if (!neighbour(by)) return;
  history.replaceState(history.state, "", `#${neighbour(by).id}`);
  showEvidence();
}

async function showEvidence() {
  const id = linkedId();
  if (!id) return dialog.close();
  const row = rowsById.get(id.toLowerCase());
  const parts = row ? evidenceParts(row, await unpack(row.position)) : missingParts(id);
  if (linkedId() !== id) return;
  const [body, focused] = [find("#evidence-body"), document.activeElement];
  refill(find("#evidence-name"), row ? [badge(row.verdict), " ", html("span", { class: "hint" }, row.id)] : []);
  refill(body, parts);
  find("#previous").disabled = !neighbour(-1);
  find("#next").disabled = !neighbour(1);
  if (!dialog.open) {
    dialog.showModal();
    // Not `autofocus`, about which Chromium logs a message if anything has the focus before the first frame.
    find("#close").focus();
  } else if (!focused.isConnected || focused.disabled) body.focus({ preventScroll: true });
  dialog.scrollTop = 0;
}
