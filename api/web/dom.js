// Builds elements. A string among the children becomes a text node, so nothing is ever read as markup.

function present(children) {
  return children.flat().filter(child => child || child === 0);
}

function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

// An attribute that is a function listens for the event of that name; one that is false is left out.
export function el(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Replaces a node's children unless they are the same, so that a poll disturbs neither selection nor focus.
export function refill(node, ...children) {
  const fresh = node.cloneNode(false);
  fresh.append(...present(children));
  if (fresh.isEqualNode(node)) return;
  const focused = node.contains(document.activeElement) && document.activeElement.href;
  node.replaceChildren(...fresh.childNodes);
  const successor = focused && [...node.querySelectorAll("a")].find(link => link.href === focused);
  if (successor) successor.focus({preventScroll: true});
}
