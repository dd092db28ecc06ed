// DOM construction. A string always becomes text, never markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** Hyperscript: `h("button.primary", { onclick }, "Save")`. Omits null and false values. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return populateElement(document.createElement(tag || "div"), classes, parts);
}

export function createSvgElement(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return populateElement(document.createElementNS(SVG_NAMESPACE, tag), classes, parts);
}

export function setChildren(element, ...children) {
  element.replaceChildren(...flattenChildren(children));
  return element;
}

/** Announces `text` to screen readers through the live region. */
export function announceText(text) {
  setChildren(document.getElementById("live-region"), h("p", text));
}

export function setAriaCurrent(link, isCurrent) {
  if (isCurrent) link.setAttribute("aria-current", "page");
  else link.removeAttribute("aria-current");
}

function populateElement(element, classes, parts) {
  if (classes.length) element.classList.add(...classes);
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, parts);
}

function flattenChildren(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "");
}
