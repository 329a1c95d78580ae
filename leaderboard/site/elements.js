"use strict";
// The page's building blocks. Everything is made from nodes and never from markup, so a name or a reply stays text.

const SVG_TAGS = ["svg", "g", "line", "circle", "rect", "path", "text"];

/** A new element. An attribute whose value is a function is an event listener. */
function node(tag, attributes, ...children) {
  const made = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value != null) made.setAttribute(name, value);
  }
  return fill(made, children);
}

/** Replace an element's children. Lists are flattened, and nulls left out. */
function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null));
  return element;
}

const faint = (...text) => node("p", { class: "faint" }, text);
const card = (title, ...children) => node("div", { class: "card" }, node("h3", {}, title), children);
const columns = (...children) => node("div", { class: "columns" }, children);
const controls = (...children) => node("div", { class: "controls" }, children);
const nameCell = (...children) => node("th", { class: "name", scope: "row" }, children);

/** Pairs of a term and its meaning. */
function glossary(terms) {
  const entries = terms.map(([term, meaning]) => node("div", {}, node("dt", {}, term), " ", node("dd", {}, meaning)));
  return node("dl", { class: "terms" }, entries);
}

/** A table that scrolls sideways under its first column, and says so while it is too wide. */
function scrollingTable(label, heads, body) {
  const table = node("table", {}, node("thead", {}, node("tr", {}, heads)), body);
  const hint = node("p", { class: "faint hint", hidden: "" }, "Scroll the table sideways for more columns →");
  // The browser takes a button that lies under the first column for visible.
  const focusin = ({ target }) => {
    if (target.matches(":focus-visible")) target.closest("th")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  const region = node("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": label, focusin }, table);
  new ResizeObserver(() => (hint.hidden = region.scrollWidth <= region.clientWidth)).observe(region);
  return [hint, region];
}

/** A table with a line for each of the board's detectors. */
function detectorTable(label, board, titles, cellsOf) {
  const heads = titles.map((title) => node("th", { scope: "col" }, title));
  const lines = board.detectors.map((detector) =>
    node("tr", { class: detector.floor ? "floor" : null }, nameCell(detector.name), cellsOf(detector)));
  const corner = node("th", { class: "name", scope: "col" }, "Detector");
  return scrollingTable(label, [corner, heads], node("tbody", {}, lines));
}
