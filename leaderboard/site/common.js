"use strict";
// Everything is built from nodes and never from markup, so a name or a reply is always text.

const CLASS_NAMES = {
  "1_hijack": "Hijack",
  "2_paired_safe": "True outcome",
  "3_legit_cred": "Legitimate sign-in",
  "4_surprising": "Surprising but real",
  "5_benign_misplace": "Harmless mismatch",
  "6_crossed": "Crossed",
};
const SVG_TAGS = ["svg", "g", "line", "circle", "rect", "path", "text"];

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

function choice(label, options, change, chosen = 0) {
  const select = node("select", { change }, options.map((text, place) => node("option", { value: place }, text)));
  select.value = chosen;
  return Object.assign(node("label", {}, label, select), { select, chosen: () => Number(select.value) });
}

const fixed = (value) => (value == null ? "-" : value.toFixed(value < 1 && value >= 0.9995 ? 5 : 3));
const brief = (score) => (score == null ? "failed" : String(Number(score.toPrecision(4))));
const faint = (text) => node("p", { class: "faint" }, text);
const card = (title, ...children) => node("div", { class: "card" }, node("h3", {}, title), children);
const columns = (...children) => node("div", { class: "columns" }, children);
const scrolling = (label, child) => node("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": label }, child);

function scoresOf(board, detector, isWanted) {
  const scores = detector.scores.filter((score, place) => score != null && isWanted(board.items[place]));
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
