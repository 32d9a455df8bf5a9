// The figure of a view of curves: finds their values, and hands them to a plot.
import {brief} from "./format.js";
import {CURVE_POINTS, countOf, outputReader, spread} from "./outputs.js";
import {createPlot} from "./plot.js";

const CURVES_MAX = 8;
const RESULT = "result.";

// What a source stands for in a job, or null: a `list` of the result, or an output's `name` and `index`.
export function sourceOf(job, text) {
  if (text.startsWith(RESULT)) {
    const name = text.slice(RESULT.length);
    const list = (job.result || {})[name];
    return Array.isArray(list) ? {name, list, shape: [list.length]} : null;
  }
  const [name, picked] = text.split(/[[\]]/);
  if (!Object.hasOwn(job.outputs, name)) return null;
  const index = picked && picked.split(",");
  const shape = job.outputs[name].shape.filter((_, axis) => !index || index[axis] === ":");
  return shape.length && countOf(shape) ? {name, index, shape} : null;
}

export function thinningNote(length) {
  return length > CURVE_POINTS && `${CURVE_POINTS} of ${length} points`;
}

// A source's curves: how long they are, how many, and the position of one along the other axes.
function familyOf({shape}, view) {
  const others = view.along === "first" ? shape.slice(1) : shape.slice(0, -1);
  return {
    length: shape[view.along === "first" ? 0 : shape.length - 1],
    count: countOf(others),
    positionOf: member => others.map((size, k) => Math.floor(member / countOf(others.slice(k + 1))) % size),
  };
}

// The lists of a result keep the order in which the user gave the cases.
function inOrderOfX({x, y, ...style}) {
  const order = [...x.keys()].sort((a, b) => x[a] - x[b]);
  return {x: order.map(k => x[k]), y: order.map(k => y[k]), ...style};
}

async function curvesOf(job, view, sources, read) {
  const requests = new Map();
  function valuesOf(source, member) {
    if (source.list) return source.list.map(value => value === null ? NaN : Number(value));
    const position = familyOf(source, view).positionOf(member);
    const index = source.index || (view.along === "first" && position.length ? [":", ...position] : position);
    const key = `${source.name}[${index}]`;
    if (!requests.has(key)) requests.set(key, read.numbers(source.name, index));
    return requests.get(key);
  }
  const xSource = view.x && sourceOf(job, view.x);
  const cases = (view.cases || []).map(name => sourceOf(job, RESULT + name)).find(Boolean);
  const curves = sources.flatMap((source, order) => {
    const {length, count, positionOf} = familyOf(source, view);
    return spread(count, CURVES_MAX).map(async (member, rank) => {
      const [x, y] = await Promise.all(
        [xSource ? valuesOf(xSource, member) : spread(length, CURVE_POINTS), valuesOf(source, member)]);
      if (count === 1) return {x, y, colour: order, label: source.name};
      if (!cases) return {x, y, colour: rank + order * count, label: `${source.name}[${positionOf(member)}]`};
      // A case keeps its colour in every source, and dashes tell the later sources from the first.
      const label = !order && `${rank ? "" : `${cases.name} = `}${brief(cases.list[member])}`;
      return {x, y, colour: rank, dashed: order > 0, label};
    });
  });
  return (await Promise.all(curves)).map(curve => xSource && xSource.list ? inOrderOfX(curve) : curve);
}

export function createCurves(view, {signal}) {
  const plot = createPlot(signal);
  async function draw(job, names) {
    const sources = names.map(name => sourceOf(job, name));
    const curves = await curvesOf(job, view, sources, outputReader(job, signal));
    const {length, count} = familyOf(sources[0], view);
    const dashes = curves.some(curve => curve.dashed) && `dashed: ${names.slice(1).join(", ")}`;
    const notes = [dashes, count > CURVES_MAX && `${CURVES_MAX} of ${count} curves`, thinningNote(length)];
    plot.show(view, curves, {notes});
  }
  return {node: plot.node, draw};
}
