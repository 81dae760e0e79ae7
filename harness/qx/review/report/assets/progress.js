// SPDX-License-Identifier: MIT
// A kernel's attempts in their order, each at the ratio that it measured.

const ratioText = (ratio) => `${ratio.toFixed(2)}×`;

function attemptMark(row, x, y, even) {
  const win = hasWon(row);
  const [kind, sign] = row.lapsed ? ["lapsed", "☆"] : row.reason === "overall" ? ["overall", "◎"]
    : [row.verdict, row.reason === "reverted" ? "↩" : data.marks[row.verdict]];
  const [ratio, low, high] = row.paired?.map(y) ?? [14];
  const measured = row.paired ? `\nmeasured ${ratioText(row.paired[0])}` : "";
  // The table reaches every attempt by keyboard; here, thousands of stops would be in the way.
  return svg("a", { href: `#${row.id}`, class: kind, tabindex: win ? 0 : -1 },
    svg("title", {}, `${row.verdict}, ${row.when}: ${row.title}\n${row.outcome}${measured}`),
    row.paired && win && svg("line", { class: "stem", x1: x, x2: x, y1: even, y2: ratio }),
    row.paired && svg("line", { class: "rounds", x1: x, x2: x, y1: low, y2: high }),
    svg("text", { class: win ? "mark win" : "mark", x, y: ratio }, sign));
}

// Above the mark and its bar, where it cannot reach a neighbour's lane.
function ratioLabel([ratio, , high], x, y) {
  return svg("text", { class: "label", x, y: Math.min(y(high) - 5, y(ratio) - 12), "text-anchor": "middle" }, ratioText(ratio));
}

function drawProgress(attempts, width, height) {
  const timed = attempts.some((row) => row.paired);
  const untimed = attempts.some((row) => !row.paired);
  const [low, high] = extent([1, ...attempts.flatMap((row) => row.paired ?? [])]);
  const room = 1.06 * (high / low) ** 0.08;
  const y = logScale([low / room, high * room], height - 22, untimed ? 42 : 20);
  const lane = (width - LEFT - RIGHT) / attempts.length;
  const x = (index) => LEFT + lane * (index + 0.5);
  const hasLabel = (row) => lane > 54 && row.paired && !row.lapsed && (row.speedup || row.reason === "overall");
  y.ticks = [1, ...y.ticks.filter((tick) => Math.abs(y(tick) - y(1)) > 13)];
  return [
    timed && gridLines(y, width, (tick) => `${short(tick)}×`),
    timed && svg("line", { class: "even", x1: LEFT, x2: width - RIGHT, y1: y(1), y2: y(1) }),
    svg("text", { x: LEFT, y: height - 4 }, attempts[0].when),
    attempts.length > 1 && svg("text", { x: width - RIGHT, y: height - 4, "text-anchor": "end" }, attempts.at(-1).when),
    untimed && svg("text", { x: 0, y: 18 }, "not timed"),
    attempts.map((row, index) => [
      attemptMark(row, x(index), y, y(1)),
      hasLabel(row) && ratioLabel(row.paired, x(index), y),
    ]),
  ];
}

function progressFigure(device, kernel, now) {
  const attempts = rows.filter((row) => row.plotted && row.kernel === kernel && row.device === device);
  const mixed = new Set(attempts.filter((row) => row.paired).map((row) => row.setup)).size > 1;
  const height = attempts.some((row) => row.paired) ? 190 : 48;
  return html("figure", { class: "card" },
    html("figcaption", {}, html("h3", {}, kernel),
      mixed && hint("These attempts come from different drivers, toolchains or hosts.")),
    attempts.length ? plot(`Attempts on ${kernel}`, height, (width) => drawProgress(attempts, width, height)) : hint("No attempt yet."),
    now.length ? table(["Case", "Now"], now.map((each) => [each.case, link(each.id, each.time)]))
      : hint("No record has timed it as it runs now."));
}
