// Saves files. A plain link could not carry the token, so they come through fetch.
import {send} from "./api.js";
import {el} from "./dom.js";
import {figuresOf} from "./figures.js";
import {countOf, outputPath, outputQuery} from "./outputs.js";
import {actionButton} from "./widgets.js";

const STREAMED_FROM_VALUES = 1 << 23;
const BLOB_LIFE_MS = 60000;

async function save(path, query, fileName, isLarge) {
  if (isLarge && window.showSaveFilePicker) {
    const file = await window.showSaveFilePicker({suggestedName: fileName});
    return send(path, {query, read: async response => response.body.pipeTo(await file.createWritable())});
  }
  const href = URL.createObjectURL(await send(path, {query, read: response => response.blob()}));
  el("a", {href, download: fileName}).click();
  setTimeout(() => URL.revokeObjectURL(href), BLOB_LIFE_MS);
}

export function downloadButton(text, notice, {path, query, fileName, isLarge}) {
  return actionButton({"aria-label": `Download ${fileName}`}, text, notice,
    () => save(path, query, fileName, isLarge));
}

function formatsOf(job, name, figures, views) {
  const {shape} = job.outputs[name];
  const isOnMesh = views.some(view => view.sources.includes(name) && job.outputs[view.cells]);
  const isDrawn = type => figures.some(({view, names}) => view.type === type && names.includes(name));
  const isFlat = shape.length === (job.outputs[name].dtype === "uint8" ? 3 : 2);
  const offers = {
    png: isDrawn("mesh") || (isDrawn("grid") && isFlat),
    vtu: isOnMesh,
    csv: shape.length <= 2,
    json: true,
    npy: true,
  };
  return Object.keys(offers).filter(format => offers[format]);
}

export function downloadList(job, kind) {
  const notice = el("div");
  const figures = figuresOf(kind, job);
  const rows = Object.entries(job.outputs).map(([name, {shape, dtype}]) => el("li", {},
    el("span", {}, el("b", {}, name), " ", el("small", {class: "quiet"}, `${shape.join(" × ")} ${dtype}`)),
    el("span", {class: "formats"}, formatsOf(job, name, figures, kind.views).map(format =>
      downloadButton(format, notice, {
        path: outputPath(job, name, format),
        query: outputQuery(job),
        fileName: `${name}.${format}`,
        isLarge: countOf(shape) >= STREAMED_FROM_VALUES,
      })))));
  return [el("ul", {class: "downloads"}, rows), notice];
}
