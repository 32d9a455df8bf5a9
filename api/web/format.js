// Numbers and jobs as text.

const LISTED_MAX = 4;

export function number(value, digits = 4) {
  if (Number.isInteger(value) && Math.abs(value) < 1e9) return String(value);
  const rounded = Number(value.toPrecision(digits));
  const isPlain = Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e6;
  return isPlain ? String(rounded) : rounded.toExponential().replace("e+", "e");
}

export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, count)) / 10));
  return `${number(count / 1024 ** power, 3)} ${units[power]}`;
}

export function duration(seconds) {
  const units = [[3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([least]) => seconds >= least) || [1e-3, "ms"];
  return `${number(seconds / size, 3)} ${unit}`;
}

export function moment(text) {
  const date = new Date(text);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? {timeStyle: "short"} : {dateStyle: "medium", timeStyle: "short"});
}

// Any JSON value, with long lists cut short.
export function brief(value) {
  if (typeof value === "number") return number(value, 6);
  if (value === null || typeof value !== "object") return String(value);
  if (!Array.isArray(value)) return `{${pairs(value)}}`;
  const isCut = value.length > LISTED_MAX && typeof value[0] !== "string";
  if (isCut) return `[${brief(value[0])} … ${brief(value[value.length - 1])}] (${value.length})`;
  return `[${value.map(brief).join(", ")}]`;
}

export function pairs(object) {
  return Object.entries(object).map(([key, value]) => `${key} = ${brief(value)}`).join(", ");
}

// What a sweep set. A dotted name is shown by its last part, unless two would look the same.
export function sweptOf({swept = {}}) {
  const short = Object.fromEntries(Object.keys(swept).map(key => [key.split(".").pop(), swept[key]]));
  return pairs(Object.keys(short).length === Object.keys(swept).length ? short : swept);
}

// Indented JSON, in which a list without objects stays on one line.
export function json(value, indent = "") {
  const isObject = item => item !== null && typeof item === "object" && !Array.isArray(item);
  if (Array.isArray(value)) return `[${value.map(item => json(item, indent)).join(", ")}]`;
  if (!isObject(value) || !Object.keys(value).length) return JSON.stringify(value);
  const inner = `${indent}  `;
  const lines = Object.keys(value).map(key => `${inner}${JSON.stringify(key)}: ${json(value[key], inner)}`);
  return `{\n${lines.join(",\n")}\n${indent}}`;
}

export function words(name) {
  return name.replace(/_/g, " ");
}

export function titleOf(job) {
  return job.request.name || words(job.kind);
}
