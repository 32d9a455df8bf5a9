// Reads a job's outputs, thinned by the daemon to what a screen can show.
import {ask} from "./api.js";
import {throttle} from "./pace.js";

// A browser opens six connections to a host; the rest are for polls and clicks.
const inTurn = throttle(3);

export const CURVE_POINTS = 4000;

export function outputPath(job, name, format) {
  return `jobs/${job.id}/outputs/${encodeURIComponent(name)}.${format}`;
}

// What a job that has not succeeded last saved is all that it has.
export function outputQuery(job) {
  return job.status === "succeeded" ? {} : {saved: 1};
}

export function countOf(shape) {
  return shape.reduce((product, length) => product * length, 1);
}

// The positions that the daemon's `thin` keeps.
export function spread(length, most) {
  const kept = Math.min(length, most);
  return Array.from({length: kept}, (_, k) => Math.floor(k * (length - 1) / Math.max(1, kept - 1)));
}

function extremesOf(response) {
  const header = response.headers.get("Value-Extremes");
  return header && header.split(",").map(Number);
}

export function outputReader(job, signal) {
  const get = (name, format, query, options) => inTurn(() =>
    ask(outputPath(job, name, format), signal, {...options, query: {...outputQuery(job), ...query}}));
  return {
    // JSON has NaN and the infinities as strings.
    numbers: async (name, index) =>
      [await get(name, "json", {index: index.join(), thin: CURVE_POINTS})].flat().map(Number),
    extremes: (name, index, thin) =>
      get(name, "npy", {index: index.join(), thin, extremes: 1}, {method: "HEAD", read: extremesOf}),
    picture: (name, index, query) => get(name, "png", {index: index.join(), extremes: 1, ...query}, {
      read: async response => ({
        extremes: extremesOf(response),
        bitmap: await createImageBitmap(await response.blob(), {colorSpaceConversion: "none"}),
      }),
    }),
  };
}
