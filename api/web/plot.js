// A plot of curves, as SVG that is redrawn to fit its box.
import {el, refill, svg} from "./dom.js";
import {number} from "./format.js";

const COLOURS = 8;
const DOTTED_UP_TO = 32;
const DIGIT_WIDTH = 6.8;

function rangeOf(values) {
  const [low, high] = values.reduce(
    ([least, most], value) => [Math.min(least, value), Math.max(most, value)], [Infinity, -Infinity]);
  if (high - low > 1e-12 * Math.abs(high)) return [low, high];
  const margin = Math.abs(high) / 10 || 1;
  return [low - margin, high + margin];
}

// Round ticks, about `count` of them. On a logarithmic axis the values are exponents.
function axisOf(values, count, {log = false, widens = false, whole = false}) {
  let [low, high] = rangeOf(values);
  const rough = (high - low) / Math.max(2, count);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(log || whole ? 1 : 0, power * [1, 2, 5, 10].find(factor => factor * power >= rough));
  if (widens) [low, high] = [Math.floor(low / step) * step, Math.ceil(high / step) * step];
  const first = Math.ceil(low / step - 1e-6);
  const length = Math.floor(high / step + 1e-6) - first + 1;
  const ticks = Array.from({length}, (_, k) => (first + k) * step);
  return {low, high, ticks, text: tick => log ? number(10 ** tick, 1) : number(tick, 13)};
}

function scaleOf({low, high}, from, to) {
  return value => from + (value - low) / (high - low) * (to - from);
}

// A point that cannot be shown leaves a gap; one that stands alone is a dot.
function pathOf(points, toX, toY) {
  return points.map((point, k) => {
    if (!point) return "";
    const at = `${toX(point.x).toFixed(1)},${toY(point.height).toFixed(1)}`;
    return points[k - 1] ? `L${at}` : `M${at}h0`;
  }).join("");
}

function pointsOf({x, y}, log) {
  return y.slice(0, x.length).map((value, k) => {
    const height = log ? Math.log10(value) : value;
    return Number.isFinite(x[k]) && Number.isFinite(height) ? {x: x[k], y: value, height} : null;
  });
}

function classOf(curve) {
  return `colour-${curve.colour % COLOURS}${curve.dashed ? " dashed" : ""}`;
}

// Marks the point nearest to the pointer, and gives its values.
function readoutFor(drawing, points, toX, toY) {
  const dot = svg("circle", {r: 4});
  const text = svg("text", {x: "99%", y: 11, "text-anchor": "end"});
  drawing.addEventListener("pointermove", ({offsetX, offsetY}) => {
    const distance = point => Math.hypot(toX(point.x) - offsetX, toY(point.height) - offsetY);
    const nearest = points.reduce((best, point) => distance(point) < distance(best) ? point : best);
    dot.setAttribute("cx", toX(nearest.x));
    dot.setAttribute("cy", toY(nearest.height));
    text.textContent = `${number(nearest.x, 6)},  ${number(nearest.y, 6)}`;
  });
  return svg("g", {class: "readout"}, dot, text);
}

function drawingOf({view, curves, range}, width, height) {
  const lines = curves.map(curve => pointsOf(curve, view.log));
  const points = lines.flat().filter(Boolean);
  if (!points.length) return el("p", {class: "quiet"}, "No value can be shown on these axes.");
  const xs = points.map(point => point.x);
  const xAxis = axisOf(xs, width / 70, {whole: xs.every(Number.isInteger)});
  const heights = points.map(point => point.height).concat(range || []);
  const yAxis = axisOf(heights, height / 45, {log: view.log, widens: true});
  const left = 12 + DIGIT_WIDTH * Math.max(...yAxis.ticks.map(tick => yAxis.text(tick).length));
  const [right, top, bottom] = [width - 14, 24, height - 36];
  const [toX, toY] = [scaleOf(xAxis, left, right), scaleOf(yAxis, bottom, top)];
  const dotAt = point => svg("circle", {cx: toX(point.x), cy: toY(point.height), r: 2.6});
  const drawing = svg("svg", {width, height, role: "img", "aria-label": view.title},
    yAxis.ticks.map(tick => svg("g", {class: "y-tick", transform: `translate(0 ${toY(tick)})`},
      svg("line", {x1: left, x2: right}), svg("text", {x: left - 7, y: 4}, yAxis.text(tick)))),
    xAxis.ticks.map(tick => svg("g", {class: "x-tick", transform: `translate(${toX(tick)} 0)`},
      svg("line", {y1: bottom, y2: bottom + 4}), svg("text", {y: bottom + 17}, xAxis.text(tick)))),
    svg("text", {x: (left + right) / 2, y: height - 3, "text-anchor": "middle"}, view.x_label),
    svg("text", {y: 11}, view.y_label),
    lines.map((line, k) => svg("g", {class: `curve ${classOf(curves[k])}`},
      svg("path", {d: pathOf(line, toX, toY)}),
      line.length <= DOTTED_UP_TO && line.filter(Boolean).map(dotAt))));
  drawing.append(readoutFor(drawing, points, toX, toY));
  return drawing;
}

export function createPlot(signal) {
  const box = el("div", {class: "plot"});
  const legend = el("ul", {class: "legend"});
  let shown = null;
  function draw() {
    if (shown && box.clientWidth) box.replaceChildren(drawingOf(shown, box.clientWidth, box.clientHeight));
  }
  const observer = new ResizeObserver(draw);
  observer.observe(box);
  signal.addEventListener("abort", () => observer.disconnect());
  return {
    node: el("div", {class: "figure"}, box, legend),
    // A curve is {x, y, colour, dashed, label}. The y axis holds `range` too.
    show(view, curves, {range, notes = []} = {}) {
      shown = {view, curves, range};
      const named = curves.length > 1 ? curves.filter(curve => curve.label) : [];
      refill(legend, named.map(curve => el("li", {class: `key ${classOf(curve)}`}, curve.label)),
        notes.filter(Boolean).map(note => el("li", {}, note)));
      draw();
    },
  };
}
