// Pieces that several pages share.
import {send} from "./api.js";
import {el, refill} from "./dom.js";
import {announce} from "./pace.js";

export function badge(status) {
  return el("span", {class: `badge ${status}`}, status);
}

export function card(title, ...children) {
  return el("section", {class: "card", "aria-label": title}, el("h2", {}, title), ...children);
}

// Without a fraction, the bar only shows that something goes on.
export function progressBar({fraction}) {
  return el("progress", {"aria-label": "Progress", value: fraction === undefined ? false : fraction});
}

// A handler of errors that shows them in `node`. Leaving a page aborts its requests, which is no error.
export function reportIn(node) {
  return error => {
    if (error.name === "AbortError") return;
    refill(node, el("p", {class: "problem", role: "alert"}, error.message));
    if (error.status === undefined) console.error(error);
  };
}

// A button that takes no second click while `act` runs, and shows a failure in `notice`.
export function actionButton(attributes, text, notice, act) {
  const button = el("button", {...attributes, click}, text);
  async function click() {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    refill(notice);
    await act().catch(reportIn(notice));
    button.ariaDisabled = null;
  }
  return button;
}

export function cancelButton(text, path, notice, query = {}) {
  return actionButton({class: "danger", hidden: true}, text, notice, async () => {
    await send(`${path}/cancel`, {method: "POST", query, read: response => response.body.cancel()});
    announce("stirred");
  });
}

export function picker(label, choices, change) {
  const options = choices.map(choice => el("option", {}, choice));
  return el("select", {"aria-label": label, change}, options);
}
