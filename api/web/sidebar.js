// The devices, the live queue and the list of jobs.
import {ask} from "./api.js";
import {createDevices} from "./devices.js";
import {el, refill} from "./dom.js";
import {moment, sweptOf, titleOf} from "./format.js";
import {announce, newestOnly, news, pause} from "./pace.js";
import {badge, picker, progressBar, reportIn} from "./widgets.js";

const POLL_MS = 2000;
const ROWS = 12;
const RUNNING_ROWS = 5;
const STATUSES = ["all", "queued", "running", "succeeded", "failed", "cancelled"];

const cursorsPastSweeps = new Map();

function listJobs(query, signal) {
  return ask("jobs", signal, {query});
}

// It stays good when jobs are deleted, so it is asked for once. A sweep that has just gone has none.
async function cursorPast(batch, signal) {
  try {
    if (!cursorsPastSweeps.has(batch)) {
      cursorsPastSweeps.set(batch, (await ask(`batches/${batch}`, signal, {query: {limit: 0}})).older);
    }
  } catch (error) {
    if (error.status !== 404) throw error;
  }
  return cursorsPastSweeps.get(batch);
}

function row(href, status, title, ...rest) {
  const isOpen = location.hash === href || location.hash.startsWith(`${href}/`);
  return el("li", {}, el("a", {class: "row", href, "aria-current": isOpen && "page"},
    el("div", {class: "line"}, el("b", {}, title), badge(status)), ...rest));
}

function captionOf(job, what, showsOwner) {
  const facts = [showsOwner && job.owner, what].filter(Boolean).join(" · ");
  return el("small", {class: "line quiet"}, el("span", {}, facts), el("span", {}, moment(job.created_at)));
}

function jobRow(job, showsOwner) {
  // Without a name, its kind is its title.
  const detail = job.request.name ? job.kind : job.device;
  return row(`#job/${job.id}`, job.status, titleOf(job),
    captionOf(job, job.swept ? sweptOf(job) : detail, showsOwner),
    job.status === "running" && progressBar(job.progress));
}

function sweepRow(job, showsOwner) {
  return row(`#sweep/${job.batch}`, "sweep", titleOf(job),
    captionOf(job, Object.keys(job.swept || {}).join(", "), showsOwner));
}

// Without a filter, one job stands for its sweep, and the cursor jumps over the others.
async function pageOf(status, after, signal) {
  if (status) return listJobs({status, after, limit: ROWS}, signal);
  const jobs = [];
  let next = after;
  do {
    const page = await listJobs({after: next, limit: ROWS - jobs.length}, signal);
    for (const job of page.jobs) {
      if (!job.batch || !jobs.some(({batch}) => batch === job.batch)) jobs.push(job);
    }
    const batch = page.next && page.jobs[page.jobs.length - 1].batch;
    next = (batch && await cursorPast(batch, signal)) || page.next;
  } while (next && jobs.length < ROWS);
  const hasOlder = next && (await listJobs({after: next, limit: 1}, signal)).jobs.length;
  return {jobs, next: hasOlder ? next : null};
}

// Runs until the signal is aborted.
export async function showSidebar(node, isAdmin, signal) {
  const [devices, running, list] = [createDevices(), el("ul"), el("ul")];
  const [load, notice] = [el("span", {id: "load", class: "quiet"}), el("div")];
  let cursors = [];
  let [page, runningJobs, lastCounts] = [{jobs: []}, [], null];
  const turnTo = trail => {
    cursors = trail;
    refresh(true);
  };
  const filter = picker("Status", STATUSES, () => turnTo([]));
  const status = () => filter.selectedIndex ? filter.value : undefined;
  const newer = el("button", {click: () => turnTo(cursors.slice(0, -1))}, "Newer");
  const older = el("button", {click: () => turnTo([...page.cursors, page.next])}, "Older");
  const pager = el("nav", {class: "pager", "aria-label": "Pages of jobs", hidden: true}, newer, older);
  const section = (title, tool, ...body) => el("section", {"aria-label": title},
    el("div", {class: "line"}, el("h2", {}, title), tool), ...body);
  node.replaceChildren(notice, section("Devices", null, devices.node), section("Queue", load, running),
    section("Jobs", filter, list, pager));

  function show() {
    refill(running, runningJobs.map(job => jobRow(job, isAdmin)));
    const isShownAbove = job => !job.batch && !status() && runningJobs.some(({id}) => id === job.id);
    const listed = page.jobs.filter(job => !isShownAbove(job));
    refill(list, listed.map(job => (job.batch && !status() ? sweepRow : jobRow)(job, isAdmin)),
      !page.jobs.length && el("li", {class: "quiet"}, "No jobs."));
    newer.disabled = !cursors.length;
    older.disabled = !page.next;
    pager.hidden = newer.disabled && older.disabled;
  }

  // Lists of jobs are read only while the counts, which are cheap, say that they may have changed.
  async function update(isForced) {
    const [usage, machine] = await Promise.all([ask("usage", signal), ask("devices", signal)]);
    devices.show(machine.devices);
    const users = usage.users || [usage];
    const unfinished = users.reduce((sum, user) => sum + user.unfinished_jobs, 0);
    const counts = JSON.stringify(users);
    const hasMoved = isForced || counts !== lastCounts || page.cursors !== cursors;
    if (!hasMoved && !unfinished) return;
    lastCounts = counts;
    const active = unfinished ? await listJobs({status: "running", limit: RUNNING_ROWS}, signal) : {jobs: []};
    runningJobs = active.jobs;
    if (hasMoved || status() || page.jobs.some(job => !job.finished_at)) {
      page = {cursors, ...await pageOf(status(), cursors[cursors.length - 1], signal)};
    }
    refill(load, unfinished ? `${unfinished} unfinished` : "empty");
    show();
    announce("changed");
  }
  const updateInTurn = newestOnly(update);
  const refresh = isForced => updateInTurn(isForced).then(() => refill(notice), reportIn(notice));

  news.addEventListener("stirred", () => refresh(true), {signal});
  window.addEventListener("hashchange", show, {signal});
  for (;;) {
    await refresh(false);
    await pause(POLL_MS, signal);
  }
}
