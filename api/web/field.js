// The figure of a field on a grid or a mesh, with controls for the field, its leading axes and the time.
import {thinningNote} from "./curves.js";
import {el, refill} from "./dom.js";
import {number} from "./format.js";
import {CURVE_POINTS, countOf, outputReader, spread} from "./outputs.js";
import {newestOnly, pause} from "./pace.js";
import {createPicture} from "./picture.js";
import {createPlot} from "./plot.js";
import {picker, reportIn} from "./widgets.js";

const SIDE_PIXELS = 1024;
const TILE_PIXELS = 256;
const FRAME_MS = 90;
// A series with more values has its range taken from a few thinned snapshots.
const SCANNED_VALUES_MAX = 1 << 23;
const SAMPLED_SNAPSHOTS = 8;

// Splits an output's axes into those that are drawn and those before them, along which the user picks.
function layoutOf(job, view, name) {
  const {shape, dtype} = job.outputs[name];
  if (view.type === "mesh") return {leading: [], drawn: [], isMesh: true};
  const isColoured = dtype === "uint8" && shape.length > 2 && shape[shape.length - 1] === 3;
  const axes = isColoured ? shape.slice(0, -1) : shape;
  const gridShape = job.request[view.shape];
  const gridRank = gridShape ? [gridShape].flat().length : 2;
  const drawn = axes.slice(gridRank === 1 && !isColoured ? -1 : -2);
  const leading = axes.slice(0, -drawn.length).map((length, axis) => axis === axes.length - gridRank
    ? {length, label: "z", start: Math.floor(length / 2)} : {length, label: "index", start: 0});
  return {leading, drawn, isColoured};
}

// The slider's stops, which are the snapshots and then the last state if that came later; or null.
async function timelineOf(job, view, name, read) {
  const series = view.snapshots && view.snapshots.replace("*", name);
  if (!job.finished_at || !job.outputs[series] || !job.outputs[view.x]) return null;
  const snapshots = Math.min(job.outputs[series].shape[0], job.outputs[view.x].shape[0]);
  if (!snapshots) return null;
  const [last] = await read.numbers(view.x, [snapshots - 1]);
  return {series, snapshots, stops: snapshots + (job.result && job.result.t === last ? 0 : 1)};
}

async function rangeOverTime(name, {series, snapshots}, {drawn}, index, read) {
  const isSmall = snapshots * countOf(drawn) <= SCANNED_VALUES_MAX;
  const times = isSmall ? [":"] : spread(snapshots, SAMPLED_SNAPSHOTS);
  const thin = isSmall ? undefined : drawn.length === 1 ? CURVE_POINTS : SIDE_PIXELS;
  const parts = [[name, index], ...times.map(time => [series, [time, ...index]])];
  const ends = (await Promise.all(parts.map(part => read.extremes(...part, thin)))).filter(Boolean).flat();
  return ends.length ? [Math.min(...ends), Math.max(...ends)] : null;
}

// The daemon needs two different ends, even for a field that never changes.
function scaleQuery(range) {
  if (!range) return {};
  return {vmin: range[0], vmax: range[0] < range[1] ? range[1] : undefined};
}

function slider(label, length, value, onInput) {
  const input = el("input", {type: "range", max: length - 1, value, "aria-label": label, input: onInput});
  const output = el("output");
  return {input, output, node: el("div", {class: "slider"}, input, output)};
}

function playButton(input, redraw, signal) {
  const button = el("button", {class: "play", "aria-label": "Play", "aria-pressed": "false", click});
  let round = 0;
  async function play(own) {
    if (input.value === input.max) input.value = 0;
    while (own === round && input.isConnected) {
      await Promise.all([redraw(), pause(FRAME_MS, signal)]);
      if (own !== round) return;
      if (input.value === input.max) click();
      else input.stepUp();
    }
  }
  function click() {
    const starts = button.ariaPressed === "false";
    button.ariaPressed = String(starts);
    round++;
    if (starts) play(round).catch(reportIn(button));
  }
  return button;
}

export function createField(view, {signal, isTile}) {
  const [picture, plot] = [createPicture(), createPlot(signal)];
  const [stage, controls, notice] = [el("div"), el("div", {class: "controls"}), el("div")];
  const tools = el("div");
  const redraw = newestOnly(paint);
  const userRedraw = () => redraw().then(() => refill(notice), reportIn(notice));
  let job = null;
  let fields = null;
  let scene = {};

  // Made again only for another field or once the job has ended, so that a live picture keeps its controls.
  async function sceneFor(name, read) {
    const key = `${name} ${job.finished_at}`;
    if (scene.key === key) return scene;
    const layout = layoutOf(job, view, name);
    const timeline = isTile ? null : await timelineOf(job, view, name, read);
    const axes = layout.leading.map(({label, length, start}, k) => {
      const earlier = (scene.axes || [])[k];
      const isKept = earlier && earlier.input.ariaLabel === label && Number(earlier.input.max) === length - 1;
      return isKept ? earlier : slider(label, length, start, userRedraw);
    });
    const hadSameStops = timeline && scene.timeline && scene.timeline.stops === timeline.stops;
    const time = timeline &&
      slider("Time", timeline.stops, hadSameStops ? scene.time.input.value : timeline.stops - 1, userRedraw);
    if (time) time.node.prepend(playButton(time.input, userRedraw, signal));
    const movable = axes.filter(axis => axis.input.max !== "0");
    if (!isTile) controls.replaceChildren(...[...movable, time].filter(Boolean).map(({node}) => node));
    scene = {key, layout, timeline, axes, time};
    return scene;
  }

  async function paint() {
    const read = outputReader(job, signal);
    const name = fields.value;
    const {layout, timeline, axes, time} = await sceneFor(name, read);
    const index = axes.map(axis => axis.input.valueAsNumber);
    if (timeline && scene.rangeIndex !== index.join()) {
      scene.range = await rangeOverTime(name, timeline, layout, index, read);
      scene.rangeIndex = index.join();
    }
    const stop = time && time.input.valueAsNumber;
    const isSnapshot = timeline && stop < timeline.snapshots;
    const source = isSnapshot ? [timeline.series, [stop, ...index]] : [name, index];
    const [times] = await Promise.all([
      isSnapshot && read.numbers(view.x, [stop]),
      (layout.drawn.length === 1 ? paintCurve : paintPicture)(name, source, scene, read),
    ]);
    axes.forEach((axis, k) => refill(axis.output, `${axis.input.ariaLabel} ${index[k]}`));
    if (!time) return;
    time.input.ariaValueText = times ? `t = ${number(times[0], 6)}` : "last state";
    refill(time.output, time.input.ariaValueText);
  }

  function stageShow(node) {
    if (stage.firstChild !== node) stage.replaceChildren(node);
  }

  async function paintCurve(name, source, {layout, range}, read) {
    const [length] = layout.drawn;
    const curve = {x: spread(length, CURVE_POINTS), y: await read.numbers(...source), colour: 0};
    stageShow(plot.node);
    plot.show({title: name, x_label: "cell", y_label: name}, [curve], {range, notes: [thinningNote(length)]});
  }

  async function paintPicture(name, source, {layout: {drawn, isMesh, isColoured}, range}, read) {
    const pixels = isTile ? TILE_PIXELS : SIDE_PIXELS;
    const image = await read.picture(...source, {[isMesh ? "size" : "thin"]: pixels, ...scaleQuery(range)});
    stageShow(picture.node);
    picture.show(image,
      {label: name, range: !isColoured && (range || image.extremes), aspect: drawn[1] / drawn[0], isMesh});
  }

  function draw(newest, names) {
    job = newest;
    if (!fields) {
      fields = picker("Field", names, userRedraw);
      if (names.length > 1) tools.append(fields);
    }
    return redraw();
  }
  return {node: el("div", {class: "figure"}, stage, controls, notice), tools, draw};
}
