// The page of a sweep: a wall with a picture for each job, in sweep order.
import {ask} from "./api.js";
import {el, refill} from "./dom.js";
import {downloadButton} from "./downloads.js";
import {createFigure, figuresOf} from "./figures.js";
import {pairs, sweptOf, titleOf} from "./format.js";
import {nextNews, pause} from "./pace.js";
import {badge, cancelButton, picker, progressBar, reportIn} from "./widgets.js";

const TILES = 60;
const POLL_MS = 1500;

// What a tile can show, by title: each plot, and each field by itself.
function choicesOf(kind, job) {
  return new Map(figuresOf(kind, job).flatMap(({view, names}) => view.type === "curves" || names.length === 1
    ? [[view.title, {view, names}]] : names.map(name => [name, {view, names: [name]}])));
}

function createTile(first, kind, signal) {
  const [face, state] = [el("div", {class: "face"}), el("div")];
  const node = el("a", {class: "tile card", href: `#job/${first.id}`},
    face, el("b", {}, sweptOf(first)), state);
  let [job, choice, isInSight, drawn] = [first, null, false, null];

  function draw() {
    if (!isInSight || !job.finished_at || drawn === choice) return;
    drawn = choice;
    const chosen = choicesOf(kind, job).get(choice);
    const result = job.result && el("p", {class: "quiet"}, pairs(job.result));
    if (!chosen) return refill(face, job.error ? el("p", {class: "quiet"}, job.error.detail) : result);
    const figure = createFigure(chosen.view, {signal, isTile: true});
    face.replaceChildren(figure.node);
    figure.draw(job, chosen.names).catch(reportIn(figure.node));
  }
  const observer = new IntersectionObserver(entries => {
    isInSight = entries[entries.length - 1].isIntersecting;
    draw();
  }, {rootMargin: "200px"});
  observer.observe(node);
  signal.addEventListener("abort", () => observer.disconnect());

  function update(newest, title) {
    [job, choice] = [newest, title];
    refill(state, job.status !== "succeeded" && badge(job.status),
      job.error && job.error.code !== job.status && el("small", {class: "quiet"}, ` ${job.error.code}`));
    if (!job.finished_at) refill(face, job.status === "running" && progressBar(job.progress));
    draw();
  }
  return {node, update};
}

function pagerOf(batch, number, pages) {
  const go = target => { location.hash = `sweep/${batch}/${Math.min(pages, Math.max(1, target || 1))}`; };
  return el("nav", {class: "pager", "aria-label": "Pages of the sweep"},
    el("button", {disabled: number === 1, click: () => go(number - 1)}, "Previous"),
    el("label", {}, "Page ", el("input", {
      type: "number", min: 1, max: pages, value: number, change: ({target}) => go(Math.round(target.value)),
    }), ` of ${pages}`),
    el("button", {disabled: number === pages, click: () => go(number + 1)}, "Next"));
}

function sizeOf({counts}) {
  return Object.values(counts).reduce((sum, jobs) => sum + jobs);
}

function summaryOf({id, status, counts}, title) {
  const count = sizeOf({counts});
  const shares = Object.entries(counts).filter(([, jobs]) => jobs && jobs < count);
  const facts = [`A sweep of ${count} ${count === 1 ? "job" : "jobs"}`,
    ...shares.map(([name, jobs]) => `${jobs} ${name}`), el("code", {}, id)];
  return [
    el("div", {class: "title"}, el("h1", {}, title), badge(status)),
    el("ul", {class: "summary"}, facts.map(fact => el("li", {}, fact))),
  ];
}

export async function showSweep(page, id, {kinds, signal, pageNumber}) {
  const path = `batches/${id}`;
  const [heading, notice, chooser, pager] = [el("div"), el("div"), el("div"), el("div")];
  const wall = el("div", {class: "wall"});
  const cancel = cancelButton("Cancel all", path, notice, {limit: 0});
  const table = {path: `${path}.csv`, fileName: "sweep.csv"};
  const header = el("header", {}, heading, chooser, downloadButton("Table as CSV", notice, table), cancel);
  page.append(header, notice, wall, pager);

  const tiles = new Map();
  let jobs = [];
  function show() {
    const kindOf = job => kinds.find(({name}) => name === job.kind);
    const model = jobs.find(job => job.status === "succeeded") || jobs.find(job => job.finished_at);
    const titles = model ? [...choicesOf(kindOf(model), model).keys()] : [];
    if (!chooser.firstChild && titles.length) chooser.append(picker("Picture", titles, show));
    for (const job of jobs) {
      if (!tiles.has(job.id)) tiles.set(job.id, createTile(job, kindOf(job), signal));
      tiles.get(job.id).update(job, chooser.firstChild ? chooser.firstChild.value : "");
    }
    const nodes = jobs.map(job => tiles.get(job.id).node);
    const shown = [...wall.children];
    const isSame = nodes.length === shown.length && nodes.every((node, k) => node === shown[k]);
    if (!isSame) wall.replaceChildren(...nodes);
  }

  let [number, count] = [pageNumber, 0];
  const read = limit => ask(path, signal, {query: {offset: (number - 1) * TILES, limit}});
  for (;;) {
    // A page of finished jobs changes only when a deletion shifts it, and the counts tell of that.
    let batch = await read(jobs.length && jobs.every(job => job.finished_at) ? 0 : TILES);
    while (!batch.jobs.length && sizeOf(batch) !== count) {
      number = Math.min(number, Math.ceil(sizeOf(batch) / TILES));
      batch = await read(TILES);
    }
    if (batch.jobs.length) jobs = batch.jobs;
    count = sizeOf(batch);
    const title = jobs.length ? titleOf(jobs[0]) : "Sweep";
    document.title = `${title} · gpusolve`;
    refill(heading, summaryOf(batch, title));
    refill(pager, count > TILES && pagerOf(id, number, Math.ceil(count / TILES)));
    const isActive = batch.counts.queued + batch.counts.running > 0;
    cancel.hidden = !isActive;
    show();
    await (isActive ? pause(POLL_MS, signal) : nextNews("changed", signal));
  }
}
