// Builds elements. Children are appended as nodes or text and never parsed, so users' names stay text.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const link = (text, onclick) => html("button", { class: "link", onclick }, text);
export const option = (value, text = value) => html("option", { value }, text);
export const swatch = (colour) => html("i", { class: "swatch", style: `background:${colour}` });

/** A handler that ignores a double click's second half, which would land on whatever came next. */
export const onSingleClick = (action) => (event) => {
  if (event.detail <= 1) action(event);
};

/** Where a pointer event happened, in an SVG element's own coordinates. */
export function pointIn(node, event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(node.getScreenCTM().inverse());
}

/** The share of an element that is on screen and not under the page's header. */
export function shareInView(node) {
  const { top, bottom, height } = node.getBoundingClientRect();
  const ceiling = Math.max(document.querySelector("header").getBoundingClientRect().bottom, 0);
  const seen = Math.min(bottom, innerHeight) - Math.max(top, ceiling);
  return Math.max(seen, 0) / Math.min(height, innerHeight - ceiling);
}

export function saveFile(name, blob) {
  html("a", { href: URL.createObjectURL(blob), download: name }).click();
}

const MESSAGE_MILLISECONDS = 7000;
let messageTimer;

/** Shows a passing message, which screen readers read out. */
export function announce(message) {
  byId("message").textContent = message;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => byId("message").replaceChildren(), MESSAGE_MILLISECONDS);
}
