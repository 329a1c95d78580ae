"use strict";
// Helpers for the other scripts. Everything is built from nodes and never from markup, so a name or a reply stays text.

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
  made.append(...children.flat(Infinity).filter((child) => child != null));
  return made;
}

const loads = new Map();
const waiting = new Map();

/** The value of a data file. Each is a script that calls `received`, since a page opened from disk cannot fetch. */
function load(path) {
  if (!loads.has(path)) {
    loads.set(path, new Promise((resolve) => waiting.set(path, resolve)));
    document.head.append(node("script", { src: path }));
  }
  return loads.get(path);
}

function received(path, value) {
  waiting.get(path)(value);
}

/** A labelled drop-down list. Its `chosen()` gives the index of the selected option. */
function choice(label, options, change, chosen = 0) {
  const select = node("select", { change }, options.map((text, index) => node("option", { value: index }, text)));
  select.value = chosen;
  return Object.assign(node("label", {}, label, select), { select, chosen: () => Number(select.value) });
}

const fixed = (value) => (value == null ? "-" : value.toFixed(value < 1 && value >= 0.9995 ? 5 : 3));
const brief = (score) => (score == null ? "failed" : String(Number(score.toPrecision(4))));
const faint = (text) => node("p", { class: "faint" }, text);
const card = (title, ...children) => node("div", { class: "card" }, node("h3", {}, title), children);
const columns = (...children) => node("div", { class: "columns" }, children);
const scrolling = (label, child) => node("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": label }, child);

/** A detector's scores for the wanted items, in ascending order and without failures. */
function scoresOf(board, detector, isWanted) {
  const scores = detector.scores.filter((score, index) => score != null && isWanted(board.items[index]));
  return scores.sort((a, b) => a - b);
}

/** The share of these sorted scores that lie below `score`, with ties counted as half. */
function shareBelow(sorted, score) {
  const count = (isBelow) => {
    let [low, high] = [0, sorted.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (isBelow(sorted[middle])) low = middle + 1;
      else high = middle;
    }
    return low;
  };
  return (count((other) => other < score) + count((other) => other <= score)) / (2 * sorted.length || 1);
}
