// The first page: each kind, with its example.
import {send} from "./api.js";
import {el} from "./dom.js";
import {json, words} from "./format.js";
import {announce} from "./pace.js";
import {actionButton} from "./widgets.js";

async function run(request) {
  const job = await send("jobs", {method: "POST", body: JSON.stringify(request)});
  location.hash = `job/${job.id}`;
  announce("stirred");
}

function kindCard({name, description, example}, order) {
  const notice = el("div");
  const attributes = {class: "primary", "aria-label": `Run the example of ${name}`};
  return el("section", {class: `card kind colour-${order % 8}`},
    el("h2", {class: "key"}, words(name)),
    el("p", {class: "quiet"}, description),
    el("details", {}, el("summary", {}, example.name || "The request"),
      el("pre", {tabindex: 0}, json(example))),
    actionButton(attributes, "Run the example", notice, () => run(example)),
    notice);
}

export async function showHome(page, _, {kinds}) {
  page.append(
    el("header", {}, el("div", {}, el("h1", {}, "Run an example"),
      el("p", {class: "quiet"}, "Each is an ordinary request, which curl can send to /v1/jobs as well."))),
    el("div", {class: "kinds"}, kinds.map(kindCard)));
}
