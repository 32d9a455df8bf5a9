// A picture from the daemon, with the range of its colour scale.
import {el} from "./dom.js";
import {number} from "./format.js";

const NO_VALUE_GREY = 128;
const ASPECT_MAX = 12;
const BLOCKY_UP_TO = 40;

// The daemon paints what lies outside a mesh grey, which is not on its colour scale.
function clearOutside(context, {width, height}) {
  const image = context.getImageData(0, 0, width, height);
  const {data} = image;
  for (let at = 0; at < data.length; at += 4) {
    const isGrey = data[at] === NO_VALUE_GREY && data[at + 1] === data[at] && data[at + 2] === data[at];
    if (isGrey) data[at + 3] = 0;
  }
  context.putImageData(image, 0, 0);
}

// Enough digits to tell the two ends apart.
function endsOf([low, high]) {
  const digits = [3, 6, 9, 15].find(count => number(low, count) !== number(high, count)) || 6;
  return [number(low, digits), number(high, digits)];
}

export function createPicture() {
  const canvas = el("canvas", {role: "img", hidden: true});
  const [low, high] = [el("span", {class: "low"}), el("span", {class: "high"})];
  const scale = el("div", {class: "scale", hidden: true},
    low, el("img", {src: "web/scale.png", alt: "to"}), high);
  return {
    node: el("div", {}, el("div", {class: "picture"}, canvas), scale),
    // `range` is that of the colours, if they stand for numbers. `aspect` is the shape before thinning.
    show({bitmap, extremes}, {label, range, aspect, isMesh}) {
      Object.assign(canvas, {width: bitmap.width, height: bitmap.height, hidden: false, ariaLabel: label});
      const shape = aspect || bitmap.width / bitmap.height;
      canvas.style.setProperty("--aspect", Math.min(ASPECT_MAX, Math.max(1 / ASPECT_MAX, shape)));
      canvas.classList.toggle("blocky", Math.max(bitmap.width, bitmap.height) <= BLOCKY_UP_TO);
      const context = canvas.getContext("2d", {willReadFrequently: true});
      context.drawImage(bitmap, 0, 0);
      if (isMesh) clearOutside(context, bitmap);
      bitmap.close();
      scale.hidden = !range;
      if (!range) return;
      const ends = endsOf(range);
      low.textContent = (extremes && extremes[0] < range[0] ? "≤ " : "") + ends[0];
      high.textContent = (extremes && extremes[1] > range[1] ? "≥ " : "") + ends[1];
    },
  };
}
