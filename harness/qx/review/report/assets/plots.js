// SPDX-License-Identifier: MIT
// What the plots share. Each is drawn at its container's width, so that its text keeps its size on a phone.

const LEFT = 58;
const RIGHT = 16;
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

const short = (value) => THREE_DIGITS.format(value);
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

// Returns a box that calls draw(width) whenever its width changes.
function plot(description, height, draw) {
  const picture = svg("svg", { height, role: "group", "aria-label": description });
  const box = html("div", {}, picture);
  let width = 0;
  new ResizeObserver(() => {
    if (box.clientWidth && box.clientWidth !== width) {
      width = box.clientWidth;
      picture.replaceChildren(fill(svg("g", {}), {}, draw(width)));
    }
  }).observe(box);
  return box;
}
