// Signs in, and shows the page that the URL's fragment names: #job/ID, #sweep/ID/PAGE, or the examples.
import {ask, token} from "./api.js";
import {el} from "./dom.js";
import {showHome} from "./home.js";
import {showJob} from "./job.js";
import {news} from "./pace.js";
import {showSidebar} from "./sidebar.js";
import {showSweep} from "./sweep.js";
import {reportIn} from "./widgets.js";

const PAGES = {job: showJob, sweep: showSweep};

const byId = id => document.getElementById(id);
const [main, aside] = [document.querySelector("main"), document.querySelector("aside")];
let session = new AbortController();
let visit = new AbortController();

function route(kinds) {
  visit.abort();
  const own = visit = new AbortController();
  const [, name, id, number] = location.hash.match(/^#(job|sweep)\/([\w-]+)(?:\/([1-9]\d*))?$/) || [];
  const page = el("div", {class: "page"});
  main.replaceChildren(page);
  document.title = "gpusolve";
  (PAGES[name] || showHome)(page, id, {kinds, signal: own.signal, pageNumber: Number(number || 1)})
    .catch(error => {
      own.abort();
      if (error.status === 404) error.message = `There is no such ${name}. It may have been deleted.`;
      reportIn(page)(error);
    });
}

function showSession(usage) {
  byId("app").hidden = !usage;
  byId("sign-in").hidden = Boolean(usage);
  byId("sign-out").hidden = !usage || !token.get();
  byId("user").textContent = usage ? usage.owner + (usage.admin ? " (admin)" : "") : "";
}

async function begin() {
  session.abort();
  const {signal} = session = new AbortController();
  const [usage, {kinds}] = [await ask("usage", signal), await ask("kinds", signal)];
  showSession(usage);
  window.addEventListener("hashchange", () => {
    route(kinds);
    main.focus({preventScroll: true});
    window.scrollTo(0, 0);
  }, {signal});
  route(kinds);
  await showSidebar(aside, usage.admin, signal);
}

function start() {
  begin().catch(error => {
    if (error.name === "AbortError" || error.status === 401) return;
    byId("app").hidden = false;
    reportIn(main)(error);
  });
}

function end() {
  session.abort();
  visit.abort();
  token.forget();
  main.replaceChildren();
  aside.replaceChildren();
  document.title = "gpusolve";
}

news.addEventListener("lost", () => { byId("offline").hidden = false; });
news.addEventListener("reached", () => { byId("offline").hidden = true; });
news.addEventListener("refused", () => {
  if (session.signal.aborted) return;
  byId("refusal").hidden = !token.get();
  byId("offline").hidden = true;
  end();
  showSession(null);
  byId("token").focus();
});
byId("sign-in").addEventListener("submit", event => {
  event.preventDefault();
  token.set(byId("token").value.trim());
  byId("token").value = "";
  start();
});
byId("to-jobs").addEventListener("click", () => aside.focus());
byId("sign-out").addEventListener("click", () => {
  end();
  start();
});
start();
