// Matches a kind's views, which /v1/kinds gives as data, with what a job has.
import {createCurves, sourceOf} from "./curves.js";
import {createField} from "./field.js";

const MAKERS = {curves: createCurves, grid: createField, mesh: createField};

// A star stands for any text without a hyphen, which leaves out series such as u-means.
function namesFor(job, pattern) {
  const [head, tail] = pattern.split("*");
  if (tail === undefined) return [pattern];
  return Object.keys(job.outputs).filter(name => name.startsWith(head) && name.endsWith(tail) &&
    !name.slice(head.length, name.length - tail.length).includes("-"));
}

function suits(view, job) {
  const isMet = ([field, value]) => value === true ? job.request[field] : job.request[field] === value;
  if (!Object.entries(view.when || {}).every(isMet)) return false;
  if (view.type === "curves") return !view.x || sourceOf(job, view.x);
  // Tetrahedra have no picture.
  return view.type !== "mesh" || (job.outputs[view.cells] && job.outputs[view.cells].shape[1] === 3);
}

// Each view that the job has something for, as {view, names}.
export function figuresOf(kind, job) {
  const sourcesOf = view => view.sources.flatMap(pattern => namesFor(job, pattern));
  return kind.views.filter(view => suits(view, job))
    .map(view => ({view, names: sourcesOf(view).filter(name => sourceOf(job, name))}))
    .filter(({names}) => names.length);
}

// Gives {node, draw(job, names)}, and perhaps `tools` to stand beside its title.
export function createFigure(view, options) {
  return MAKERS[view.type](view, options);
}
