// The page of one job.
import {ask} from "./api.js";
import {el, refill} from "./dom.js";
import {downloadList} from "./downloads.js";
import {createFigure, figuresOf} from "./figures.js";
import {brief, bytes, duration, json, moment, pairs, sweptOf, titleOf, words} from "./format.js";
import {announce, newestOnly, nextNews, pause} from "./pace.js";
import {badge, cancelButton, card, progressBar, reportIn} from "./widgets.js";

const POLL_S = 1;
const LIVE_LEAST_MS = 700;
const LIVE_MOST_MS = 30000;
const LIVE_REST_FACTOR = 10;

function hasOutputs(job) {
  return Object.keys(job.outputs).length > 0;
}

function summaryOf(job) {
  const facts = [job.request.name && job.kind, job.device, job.owner, moment(job.created_at),
    el("code", {}, job.id)];
  if (job.batch) facts.push(el("a", {href: `#sweep/${job.batch}`}, `In a sweep: ${sweptOf(job)}`));
  return [
    el("div", {class: "title"}, el("h1", {}, titleOf(job)), badge(job.status)),
    el("ul", {class: "summary"}, facts.filter(Boolean).map(fact => el("li", {}, fact))),
  ];
}

function stateOf(job) {
  if (job.status === "running") {
    const {fraction, ...counts} = job.progress;
    const share = fraction === undefined ? "" : `${Math.floor(100 * fraction)}%`;
    return el("div", {class: "card running-state"}, el("b", {}, share), progressBar(job.progress),
      el("span", {class: "quiet"}, pairs(counts)));
  }
  if (!job.error) return null;
  const {code, field, detail} = job.error;
  return el("div", {class: job.status === "failed" ? "problem" : "card", role: "alert"},
    el("b", {}, words(code), field && ` in ${field}`), el("p", {}, detail),
    hasOutputs(job) && el("p", {class: "quiet"}, "The outputs below are only what it had reached."));
}

function factsOf(entries) {
  return el("dl", {}, entries.map(([key, text, attributes]) =>
    el("div", {}, el("dt", attributes, key), el("dd", {}, text))));
}

function resultCard(result) {
  const isPlain = value => value !== null && ![value].flat().some(item => item && typeof item === "object");
  const entries = Object.entries(result).filter(([, value]) => isPlain(value) && String(value));
  return card("Result",
    factsOf(entries.map(([key, value]) => [key, key.endsWith("_bytes") ? bytes(value) : brief(value)])),
    el("details", {}, el("summary", {}, "All of it, as JSON"), el("pre", {tabindex: 0}, json(result))));
}

function timingCard(timing) {
  const stages = Object.entries(timing);
  const total = stages.reduce((sum, [, seconds]) => sum + seconds, 0);
  const bar = el("div", {class: "stages"}, stages.map(([, seconds], k) => {
    const part = el("span", {class: `colour-${k}`});
    part.style.flexGrow = total && seconds / total;
    return part;
  }));
  return card("Timing", bar, factsOf(stages.map(([key, seconds], k) =>
    [key.replace(/_s$/, ""), duration(seconds), {class: `key colour-${k}`}])));
}

function detailsOf(job, kind) {
  return [
    job.result && resultCard(job.result),
    job.finished_at && timingCard(job.timing),
    job.finished_at && hasOutputs(job) && card("Downloads", ...downloadList(job, kind)),
    card("Request", el("pre", {tabindex: 0}, json(job.request))),
  ];
}

// Gives a function that draws a job's figures into `node`, and keeps them from one state to the next.
function figureDrawer(node, kind, signal) {
  const made = new Map();
  function make(view) {
    const [figure, notice] = [createFigure(view, {signal}), el("div")];
    const section = card(view.title, figure.tools, figure.node, notice);
    section.style.order = kind.views.indexOf(view);
    node.append(section);
    made.set(view, {figure, notice});
  }
  return newestOnly(async job => {
    node.ariaBusy = "true";
    await Promise.all(figuresOf(kind, job).map(({view, names}) => {
      if (!made.has(view)) make(view);
      const {figure, notice} = made.get(view);
      return figure.draw(job, names).then(() => refill(notice), reportIn(notice));
    }));
    node.ariaBusy = "false";
  });
}

export async function showJob(page, id, {kinds, signal}) {
  const path = `jobs/${id}`;
  let job = await ask(path, signal);
  const kind = kinds.find(({name}) => name === job.kind);
  const [heading, state, notice] = [el("div"), el("div"), el("div")];
  const [figures, details] = [el("div", {class: "figures"}), el("div", {class: "details"})];
  const cancel = cancelButton("Cancel", path, notice);
  const draw = figureDrawer(figures, kind, signal);
  page.append(el("header", {}, heading, cancel), notice, state, figures, details);
  document.title = `${titleOf(job)} · gpusolve`;

  function describe() {
    refill(heading, summaryOf(job));
    refill(state, stateOf(job));
    cancel.hidden = Boolean(job.finished_at);
    if (job.finished_at || !details.firstChild) refill(details, detailsOf(job, kind));
  }

  // A checkpoint costs the job time, so the rest after one grows with how long it took.
  async function drawLive() {
    while (!job.finished_at) {
      const began = performance.now();
      const saved = job.status === "running" && await ask(`${path}/checkpoint`, signal, {method: "POST"});
      const rest = saved && hasOutputs(saved) ? LIVE_REST_FACTOR * (performance.now() - began) : 0;
      if (saved && !job.finished_at) await draw(saved);
      await pause(Math.min(LIVE_MOST_MS, Math.max(LIVE_LEAST_MS, rest)), signal);
    }
  }

  describe();
  if (kind.views.some(view => view.live)) drawLive().catch(reportIn(notice));
  while (!job.finished_at) {
    job = await ask(path, signal, {query: {wait: POLL_S}});
    describe();
    if (job.finished_at) announce("stirred");
  }
  await draw(job);
  // All that can still happen to it is deletion, which ends the page with a 404.
  for (;;) {
    await nextNews("changed", signal);
    await ask(path, signal, {method: "HEAD", read: () => null});
  }
}
