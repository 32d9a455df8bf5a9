// Pages of jobs. A batch's own route sends all of its jobs at once, so sweeps are read through these too.
import {ask} from "./api.js";

const spans = new Map();

export function listJobs(query, signal) {
  return ask("jobs", signal, {query});
}

// A cursor is a job's serial number, and a sweep's are consecutive. Gives the `first` and `last` of a sweep
// of two jobs or more, or null. Lists run only from new to old, so the first is found by bisection.
export async function spanOf(batch, signal) {
  if (spans.has(batch)) return spans.get(batch);
  const last = Number((await listJobs({batch, limit: 1}, signal)).next);
  if (!last) return null;
  let [first, beyond] = [1, last];
  while (beyond - first > 1) {
    const after = Math.floor((first + beyond) / 2);
    if ((await listJobs({batch, limit: 1, after}, signal)).jobs.length) beyond = after;
    else first = after;
  }
  spans.set(batch, {first, last});
  return {first, last};
}
