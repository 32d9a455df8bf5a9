// The devices. Many are a square each, with their list folded away, so that the queue stays in sight.
import {el, refill} from "./dom.js";
import {bytes} from "./format.js";

const LISTED_MAX = 4;

function loadOf({ready, running, slots}) {
  return ready ? `${running} of ${slots} slots` : "no worker";
}

function rowOf(device) {
  const {name, model, ready, memory_bytes: memory, free_bytes: free} = device;
  return el("li", {class: "device"},
    el("div", {class: "names"}, el("b", {}, name), el("span", {class: "quiet"}, model)),
    ready && el("progress", {"aria-label": `Memory in use on ${name}`, value: memory - free, max: memory}),
    el("small", {class: "line quiet"}, el("span", {class: !ready && "badge failed"}, loadOf(device)),
      ready && el("span", {}, `${bytes(free)} of ${bytes(memory)} free`)));
}

function squareOf(device) {
  const state = device.running ? "busy" : "idle";
  return el("span", {class: device.ready ? state : "down", title: `${device.name}: ${loadOf(device)}`});
}

function summaryOf(devices) {
  const busy = devices.filter(({running}) => running).length;
  const down = devices.filter(({ready}) => !ready).length;
  return `${devices.length} devices, ${busy} busy${down ? `, ${down} with no worker` : ""}`;
}

export function createDevices() {
  const [few, many, summary] = [el("ul"), el("ul"), el("summary")];
  // The list says all that the squares do.
  const squares = el("div", {class: "squares", "aria-hidden": "true"});
  const folded = el("div", {class: "devices", hidden: true}, squares, el("details", {}, summary, many));
  function show(devices) {
    const isFolded = devices.length > LISTED_MAX;
    folded.hidden = !isFolded;
    refill(few, isFolded ? [] : devices.map(rowOf),
      !devices.length && el("li", {class: "quiet"}, "None at present. Jobs wait for one."));
    refill(many, isFolded && devices.map(rowOf));
    refill(squares, isFolded && devices.map(squareOf));
    refill(summary, isFolded && summaryOf(devices));
  }
  return {node: el("div", {}, few, folded), show};
}
