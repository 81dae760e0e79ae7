// SPDX-License-Identifier: MIT
// The raw samples of one case: a lane for each round, with the sides next to each other.

const SIDE_COLOURS = 5;
const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share)];

function unpackedSide({ median, scale: [fine, low, step], rounds: counts, codes }) {
  const times = [...atob(codes)].map((code) => median * Math.exp(fine * Math.sinh(low + step * code.charCodeAt(0))));
  const rounds = counts.map((count) => times.splice(0, count));
  const middle = (samples) => (quantile(samples, 0.5) - quantile(samples.map((us) => -us), 0.5)) / 2;
  return { rounds, medians: times.length ? times : rounds.map(middle) };
}

function drawSamples(sides, width, height) {
  // A few slow outliers would flatten everything else, so they sit on the top edge.
  const top = Math.max(...sides.flatMap(({ rounds, medians }) => [quantile(rounds.flat(), 0.95), ...medians])) * 1.1;
  const y = logScale([extent(sides.flatMap(({ rounds }) => rounds.flat()))[0] / 1.04, top], height - 24, 10);
  const count = Math.max(...sides.map(({ rounds }) => rounds.length));
  const lane = (width - LEFT - RIGHT) / count;
  const each = (0.8 * lane) / sides.length;
  const strip = (samples, round, side) => {
    const middle = LEFT + lane * (round + 0.1) + each * (side + 0.5);
    const dot = (us, index) => `M${middle + each * 0.65 * (index / samples.length - 0.5)} ${y(Math.min(us, top))}h.01`;
    return svg("g", { class: `side${side % SIDE_COLOURS}` },
      svg("path", { class: "samples", d: samples.map(dot).join("") }),
      svg("path", { class: "median", d: `M${middle - each * 0.42} ${y(sides[side].medians[round])}h${each * 0.84}` }));
  };
  return [
    gridLines(y, width, timeText),
    svg("text", { x: LEFT - 6, y: height - 6, "text-anchor": "end" }, "round"),
    Array.from({ length: count }, (_, round) => round % Math.ceil(count / 12) === 0 &&
      svg("text", { x: LEFT + lane * (round + 0.5), y: height - 6, "text-anchor": "middle" }, round + 1)),
    sides.map(({ rounds }, side) => rounds.map((samples, round) => strip(samples, round, side))),
  ];
}

function samplesFigure(label, packed) {
  const sides = packed.map(unpackedSide);
  const shown = sides[0].rounds.flat().length;
  const thinned = shown < packed[0].total ? `, ${shown} of ${packed[0].total} samples a side` : "";
  return html("figure", {},
    html("figcaption", {},
      hint(html("b", {}, label), thinned),
      hint(packed.map(({ name }, side) => html("b", { class: `side${side % SIDE_COLOURS}` }, `●\u00a0${name} `)))),
    plot(`Samples at ${label}`, 170, (width) => drawSamples(sides, width, 170)));
}
