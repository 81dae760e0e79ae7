// SPDX-License-Identifier: MIT
// Each kernel under the device's ceilings. The ceilings are named below the plot, so that only labels compete for room.

const LABEL_HEIGHT = 14;
const DIRECTIONS = [0, 180, ...[20, 160, 40, 140, 60, 120, 90].flatMap((degrees) => [degrees, -degrees])];
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 11.5px ${getComputedStyle(document.body).fontFamily}`;

const overlaps = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const squareAround = ([x, y], half) => ({ left: x - half, right: x + half, top: y - half, bottom: y + half });

// Points every few pixels along a line through `corners`.
const along = (corners) => corners.slice(1).flatMap(([x, y], index) => {
  const [x0, y0] = corners[index];
  const count = Math.ceil(Math.hypot(x - x0, y - y0) / 4);
  return Array.from({ length: count }, (_, at) => [x0 + ((x - x0) * at) / count, y0 + ((y - y0) * at) / count]);
});

// The free place nearest to the dot, with the end of a line from the dot that passes none of `avoided`. Or null.
function placeLabel([x, y], name, taken, avoided, frame) {
  const width = ruler.measureText(name).width + 4;
  for (let distance = 14; distance < 170; distance += 8) {
    for (const degrees of DIRECTIONS) {
      const [across, down] = [Math.cos, Math.sin].map((part) => part((degrees * Math.PI) / 180));
      const end = [x + distance * across, y + distance * down];
      const left = end[0] - (Math.abs(across) < 0.1 ? width / 2 : across < 0 ? width : 0);
      const top = end[1] - (LABEL_HEIGHT * (1 - down)) / 2;
      const box = { left, top, right: left + width, bottom: top + LABEL_HEIGHT, end };
      const inside = box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom;
      if (!inside || taken.some((other) => overlaps(box, other))) continue;
      const line = along([[x, y], end]).slice(2).map((point) => squareAround(point, 1));
      if (!line.some((piece) => avoided.some((other) => overlaps(piece, other)))) return box;
    }
  }
  return null;
}

// By the dot's index. Dots in a crowd choose first, since they have the fewest ways out.
function placeLabels(dots, names, lines, frame) {
  const squares = dots.map((dot) => squareAround(dot, 5));
  const taken = [...squares, ...lines.flatMap(along).map((point) => squareAround(point, 3))];
  const crowd = (index) => squares.filter((square) => overlaps(square, squareAround(dots[index], 24))).length;
  const labels = new Map();
  for (const index of [...dots.keys()].sort((a, b) => crowd(b) - crowd(a))) {
    const place = (avoided) => placeLabel(dots[index], names[index], taken, avoided, frame);
    const label = place([...squares, ...labels.values()]) ?? place([...labels.values()]) ?? place([]);
    if (!label) continue;
    labels.set(index, label);
    taken.push(label, ...along([dots[index], label.end]).map((point) => squareAround(point, 1)));
  }
  return labels;
}

function ceilings({ bandwidth_gbps: memory, bandwidth_by_bytes: probes, gflops, matrix_gflops: matrix }) {
  const cache = Math.max(...probes.map(([, gbps]) => gbps));
  return [
    { kind: "", gbps: memory, gflops, words: `Thick line: memory at ${short(memory)} GB/s, and the vector units at ${short(gflops)} GFLOP/s.` },
    matrix > gflops && { kind: "matrix", gbps: memory, gflops: matrix, words: `Thin line: the matrix engines at ${short(matrix)} GFLOP/s.` },
    cache > memory * 1.1 && { kind: "cache", gbps: cache, gflops, words: `Dashed: up to ${short(cache)} GB/s while the data fits a cache.` },
  ].filter(Boolean);
}

function drawRoofline(roofs, points, width, height) {
  const [left, right] = extent([...roofs.map((roof) => roof.gflops / roof.gbps), ...points.map((point) => point.intensity)]);
  const [from, to] = [left / 2.5, right * 2.5];
  const [low, high] = extent([from * roofs[0].gbps, ...[...roofs, ...points].map((each) => each.gflops)]);
  const frame = { left: LEFT, right: width - 2, top: 24, bottom: height - 42 };
  const x = logScale([from, to], LEFT, width - RIGHT);
  const y = logScale([low / 1.2, high * 1.5], frame.bottom, frame.top + 8);
  const lines = roofs.map(({ gbps, gflops }) =>
    [[from, from * gbps], [gflops / gbps, gflops], [to, gflops]].map(([intensity, rate]) => [x(intensity), y(rate)]));
  const dots = points.map((point) => [x(point.intensity), y(point.gflops)]);
  const labels = placeLabels(dots, points.map((point) => point.kernel), lines, frame);
  const kernels = points.map((point, index) => {
    const [dot, label] = [dots[index], labels.get(index)];
    return svg("a", { class: "kernel", href: `#${point.id}`, tabindex: -1 },
      svg("title", {}, `${point.kernel} at ${point.case}: ${short(point.gflops)} GFLOP/s, ${point.share} of its ceiling`),
      label && svg("path", { class: "leader", d: path([dot, label.end]) }),
      svg("circle", { class: "today", cx: dot[0], cy: dot[1], r: 4.5 }),
      label && svg("text", { class: "label", x: label.left + 2, y: label.bottom - 3 }, point.kernel));
  });
  const spaced = x.ticks.filter((_, index) => index % Math.ceil((40 * x.ticks.length) / (width - LEFT)) === 0);
  return [
    gridLines(y, width, COMPACT.format),
    spaced.map((tick) => svg("text", { x: x(tick), y: height - 26, "text-anchor": "middle" }, short(tick))),
    svg("text", { x: 0, y: 16 }, "GFLOP/s"),
    svg("text", { x: (LEFT + width) / 2, y: height - 8, "text-anchor": "middle" }, "FLOPs per byte moved"),
    lines.map((line, index) => svg("path", { class: `roof ${roofs[index].kind}`, d: path(line) })),
    kernels,
  ];
}

function rooflineFigure({ label, roofs: measured, points }) {
  const roofs = ceilings(measured);
  const drawn = points.filter((point) => point.intensity > 0);
  const above = Map.groupBy(points.filter((point) => point.above), (point) => point.above);
  return html("figure", { class: "card" },
    html("figcaption", {}, hint(label)),
    plot("Each kernel on the roofline", 460, (width) => drawRoofline(roofs, drawn, width, 460)),
    hint(roofs.map((roof) => roof.words).join(" ")),
    table(["Kernel", "Now", "Share", "Of this ceiling", "At this case"],
      points.map((point) => [point.kernel, link(point.id, point.time), point.share, point.roof, point.case])),
    [...above].map(([why, kernels]) =>
      hint(html("b", {}, `Over 100% (${kernels.map((point) => point.kernel).join(", ")}): `), `${why}.`)));
}
