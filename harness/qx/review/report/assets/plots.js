// SPDX-License-Identifier: MIT
// The three plots. Each is drawn at its container's width, so that its text keeps its size on a phone.

const LEFT = 58;
const RIGHT = 16;
const LONGEST_PAUSE_S = 1200;
const WINS = ["LANDED", "KEPT", "CANDIDATE"];

const short = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const timeText = (us) => (us >= 1e4 ? `${short(us / 1e3)} ms` : `${short(us)} µs`);
const extent = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
const path = (points) => `M${points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}`;

function logScale([low, high], from, to) {
  const scale = (value) => from + ((to - from) * Math.log(value / low)) / Math.log(high / low);
  const round = (factors) => Array.from({ length: 16 }, (_, power) => factors.map((factor) => factor * 10 ** (power - 4)))
    .flat().filter((tick) => low <= tick && tick <= high);
  const decade = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = decade * [5, 2, 1].find((factor) => (high - low) / (decade * factor) >= 2.99);
  const even = Array.from({ length: 8 }, (_, index) => (Math.ceil(low / step) + index) * step);
  scale.ticks = high / low < 6 ? even.filter((tick) => tick <= high) : round(high / low < 200 ? [1, 2, 5] : [1]);
  return scale;
}

const gridLines = (y, width, format) => y.ticks.map((tick) => [
  svg("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y(tick), y2: y(tick) }),
  svg("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, format(tick)),
]);

// Returns a box that calls draw(width) whenever its width changes, or when its redraw() is called.
function plot(description, height, draw) {
  const picture = svg("svg", { height, role: "group", "aria-label": description });
  const box = html("div", {}, picture);
  let width = 0;
  box.redraw = () => picture.replaceChildren(fill(svg("g", {}), {}, draw(width)));
  new ResizeObserver(() => {
    if (box.clientWidth && box.clientWidth !== width) {
      width = box.clientWidth;
      box.redraw();
    }
  }).observe(box);
  return box;
}

const workClock = [];
rows.forEach((row, index) => {
  const pause = index ? Math.min(Math.max(row.at - rows[index - 1].at, 1), LONGEST_PAUSE_S) : 0;
  workClock.push((workClock[index - 1] ?? 0) + pause);
});

function clockAxis(x, width, y) {
  const labels = [];
  let free = 0;
  let day = "";
  for (const row of rows) {
    const at = x(row.position);
    if (at < free || at > width - 30) continue;
    const newDay = row.when.slice(0, 6) !== day;
    labels.push(svg("text", { x: at, y, "text-anchor": "middle" }, newDay ? row.when : row.when.slice(7)));
    [free, day] = [at + 90, row.when.slice(0, 6)];
  }
  return labels;
}

function attemptMark(row, x, y, time) {
  const win = WINS.includes(row.verdict);
  const words = `${row.verdict}: ${row.title}\n${row.outcome}${time ? `\n${timeText(time)} at this case` : ""}`;
  // The table reaches every attempt by keyboard; here, thousands of stops would be in the way.
  return svg("a", { href: `#${row.id}`, class: row.verdict, tabindex: win ? 0 : -1 },
    svg("title", {}, words), svg("text", { class: win ? "mark win" : "mark", x, y }, data.marks[row.verdict]));
}

function drawProgress(track, untimed, width, height) {
  const times = [...track.steps, ...track.attempts].map(([, us]) => us);
  const [low, high] = extent(times);
  const x = (position) => LEFT + 12 + ((width - LEFT - RIGHT - 24) * workClock[position]) / (workClock.at(-1) || 1);
  const y = logScale([low / (1.15 * (high / low) ** 0.1), high * 1.15], height - 26, untimed.length ? 34 : 12);
  const [first, last] = [track.steps[0], track.steps.at(-1)];
  const [fastest] = extent(track.steps.slice(-3).map(([, us]) => us));
  const line = track.steps.flatMap(([position, us], index) => [
    [x(position), y((track.steps[index - 1] ?? first)[1])], [x(position), y(us)]]);
  const winsLast = ([a], [b]) => WINS.includes(rows[a].verdict) - WINS.includes(rows[b].verdict);
  return [
    gridLines(y, width, timeText),
    clockAxis(x, width, height - 6),
    untimed.length && svg("text", { x: LEFT - 6, y: 20, "text-anchor": "end" }, "not timed"),
    untimed.map((row) => attemptMark(row, x(row.position), 16)),
    svg("path", { class: "best", d: path([[LEFT, y(first[1])], ...line, [width - RIGHT, y(last[1])]]) }),
    track.attempts.toSorted(winsLast).map(([position, us]) => attemptMark(rows[position], x(position), y(us), us)),
    svg("text", { class: "label", x: width - RIGHT, y: y(fastest) + 20, "text-anchor": "end" }, `now ${timeText(last[1])}`),
  ];
}

function progressFigure(kernel, tracks, setup) {
  const untimed = rows.filter((row) => row.untimed && row.kernel === kernel && data.setups[row.setup] === setup);
  const choice = html("select", { "aria-label": `Case of ${kernel}`, change: () => box.redraw() },
    tracks.map((track) => html("option", {}, track.label)));
  const box = plot(`Time of ${kernel} over the night`, 240, (width) =>
    drawProgress(tracks[choice.selectedIndex], untimed, width, 240));
  return html("figure", { class: "card" }, html("figcaption", {}, html("h3", {}, kernel), choice, hint(setup.label)), box);
}

function drawRoofline(roofline, kernels, width, height) {
  const points = kernels.filter(([, track]) => track.flops > 0 && track.bytes > 0).map(([name, track]) => {
    const [first, today] = [track.steps[0], track.steps.at(-1)].map(([, us]) => track.flops / us / 1e3);
    return { name, intensity: track.flops / track.bytes, first, today };
  });
  const memory = roofline.bandwidth_gbps;
  const cached = Math.max(memory, ...roofline.bandwidth_by_bytes.map(([, gbps]) => gbps));
  const top = roofline.matrix_gflops ?? roofline.gflops;
  const [left, right] = extent([top / memory, roofline.gflops / cached, ...points.map((point) => point.intensity)]);
  const [from, to] = [left / 3, right * 5];
  const [low, high] = extent([top, roofline.gflops, from * memory, ...points.flatMap((point) => [point.first, point.today])]);
  const x = logScale([from, to], LEFT, width - RIGHT);
  const y = logScale([low / 1.6, high * 1.8], height - 42, 22);
  const roof = (gbps, gflops = roofline.gflops) => path([[from, from * gbps], [gflops / gbps, gflops], [to, gflops]]
    .map(([intensity, rate]) => [x(intensity), y(rate)]));
  const labels = [];
  for (const point of points.toSorted((a, b) => b.today - a.today)) {
    const above = labels.findLast((label) => Math.abs(label.x - x(point.intensity)) < 100);
    labels.push({ name: point.name, x: x(point.intensity) + 10, y: Math.max(y(point.today) + 4, (above?.y ?? 0) + 14) });
  }
  return [
    gridLines(y, width, short),
    x.ticks.map((tick) => svg("text", { x: x(tick), y: height - 26, "text-anchor": "middle" }, short(tick))),
    svg("text", { x: 0, y: 16 }, "GFLOP/s"),
    svg("text", { x: (LEFT + width) / 2, y: height - 8, "text-anchor": "middle" }, "FLOPs per byte moved"),
    cached > memory * 1.1 && svg("path", { class: "dashed", d: roof(cached) }),
    svg("path", { class: "roof", d: roof(memory) }),
    top > roofline.gflops && [
      svg("path", { class: "roof", d: roof(memory, top) }),
      svg("text", { x: width - RIGHT, y: y(top) - 7, "text-anchor": "end" }, `matrix engines: ${short(top)} GFLOP/s`),
    ],
    svg("text", { x: width - RIGHT, y: y(roofline.gflops) - 7, "text-anchor": "end" },
      `${short(memory)} GB/s${cached > memory * 1.1 ? ` (dashed: ${short(cached)} in cache)` : ""}, ${short(roofline.gflops)} GFLOP/s`),
    points.map(({ name, intensity, first, today }) => svg("g", { class: "kernel" },
      svg("title", {}, `${name}: from ${short(first)} to ${short(today)} GFLOP/s`),
      svg("path", { class: "today", d: path([[x(intensity), y(first)], [x(intensity), y(today)]]) }),
      svg("circle", { class: "first", cx: x(intensity), cy: y(first), r: 4.5 }),
      svg("circle", { class: "today", cx: x(intensity), cy: y(today), r: 4.5 }))),
    labels.map((label) => svg("text", { class: "label", x: label.x, y: label.y }, label.name)),
  ];
}

function rooflineFigure(setup) {
  const kernels = Object.entries(setup.kernels).map(([name, tracks]) => [name, tracks[0]]);
  const share = (track, [, us]) => `${short(Math.round((1000 * track.floor) / us) / 10)}%`;
  return html("figure", { class: "card" },
    html("figcaption", {}, hint(setup.label)),
    plot("Each kernel on the roofline", 300, (width) => drawRoofline(setup.roofline, kernels, width, 300)),
    table(["Kernel", "Share of its ceiling, first", "Today", "At this case"],
      kernels.map(([name, track]) => [name, share(track, track.steps[0]), share(track, track.steps.at(-1)), track.label])));
}

function unpackedRounds({ median, scale: [fine, low, step], rounds, codes }) {
  const times = [...atob(codes)].map((code) => median * Math.exp(fine * Math.sinh(low + step * code.charCodeAt(0))));
  return rounds.map((count) => times.splice(0, count));
}

function drawSamples(sides, width, height) {
  const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share)];
  // A few slow outliers would flatten everything else, so they sit on the top edge.
  const top = Math.max(...sides.map((rounds) => quantile(rounds.flat(), 0.95))) * 1.1;
  const y = logScale([extent(sides.flat(2))[0] / 1.04, top], height - 24, 10);
  const count = sides[0].length;
  const lane = (width - LEFT - RIGHT) / count;
  const strip = (samples, round, side) => {
    const middle = LEFT + lane * (round + 0.3 + 0.4 * side);
    const dot = (us, index) => `M${middle + lane * 0.26 * (index / samples.length - 0.5)} ${y(Math.min(us, top))}h.01`;
    return svg("g", { class: `side${side}` },
      svg("path", { class: "samples", d: samples.map(dot).join("") }),
      svg("path", { class: "median", d: `M${middle - lane * 0.17} ${y(Math.min(quantile(samples, 0.5), top))}h${lane * 0.34}` }));
  };
  return [
    gridLines(y, width, timeText),
    svg("text", { x: LEFT - 6, y: height - 6, "text-anchor": "end" }, "round"),
    sides[0].map((_, round) => round % Math.ceil(count / 12) === 0 &&
      svg("text", { x: LEFT + lane * (round + 0.5), y: height - 6, "text-anchor": "middle" }, round + 1)),
    sides.map((rounds, side) => rounds.map((samples, round) => strip(samples, round, side))),
  ];
}

function samplesFigure(label, packed) {
  const sides = packed.map(unpackedRounds);
  const shown = sides[0].flat().length;
  if (!shown || sides.some((rounds) => !rounds.length)) return null;
  const thinned = shown < packed[0].total ? `, ${shown} of ${packed[0].total} samples a side` : "";
  return html("figure", {},
    html("figcaption", {}, hint(html("b", {}, label), thinned)),
    plot(`Samples at ${label}`, 170, (width) => drawSamples(sides, width, 170)));
}
