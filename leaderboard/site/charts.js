"use strict";
// The SVG charts: the ranking metric against latency and cost, ROC curves, and scores by class.

const [WIDTH, RIGHT, TOP, BOTTOM] = [380, 22, 14, 38];

/** A chart with a grid. Each axis has a label, its ends, and its ticks as pairs of a value and a text. */
function chart(label, across, up, drawMarks, left = 46, height = 290) {
  const share = ([low, high], value) => (value - low) / (high - low || 1);
  const x = (value) => left + share(across.ends, value) * (WIDTH - left - RIGHT);
  const y = (value) => height - BOTTOM - share(up.ends, value) * (height - BOTTOM - TOP);
  return node("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": label },
    across.ticks.map(([value, text]) => [
      node("line", { class: "grid", x1: x(value), x2: x(value), y1: TOP, y2: height - BOTTOM }),
      node("text", { x: x(value), y: height - BOTTOM + 15, "text-anchor": "middle" }, text)]),
    up.ticks.map(([value, text]) => [
      node("line", { class: "grid", x1: left, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) }),
      node("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, text)]),
    node("text", { x: (left + WIDTH) / 2, y: height - 4, "text-anchor": "middle" }, across.label),
    node("text", { transform: `translate(11 ${height / 2 - 12}) rotate(-90)`, "text-anchor": "middle" }, up.label),
    drawMarks(x, y));
}

/** A linear axis with at most seven round ticks. */
function linear(label, low, high) {
  const span = high - low || 1;
  const step = [0.1, 0.2, 0.5, 1].map((part) => part * 10 ** Math.ceil(Math.log10(span / 5))).find((size) => span / size <= 6);
  const first = Math.ceil(low / step - 1e-9);
  const values = Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
  return { label, ends: [low, high], ticks: values.map((value) => [value, brief(value)]) };
}

function tradeOff(board, key, title, label) {
  const known = [...board.detectors.entries()].filter(([, detector]) => detector[key] > 0 && detector.value != null);
  if (!known.length) return card(title, faint("No detector on this board has this figure."));
  const powers = known.map(([, detector]) => Math.log10(detector[key]));
  const [low, high] = [Math.floor(Math.min(...powers) - 0.1), Math.ceil(Math.max(...powers) + 0.1)];
  const ticks = Array.from({ length: high - low + 1 }, (_, index) => [low + index, brief(10 ** (low + index))]);
  const floor = Math.min(0.45, ...known.map(([, detector]) => detector.value - 0.03));
  const style = (detector) => (detector.control ? "c2" : "c0");
  const dots = (x, y) => known.map(([index, detector], n) =>
    node("g", { class: style(detector), transform: `translate(${x(powers[n])} ${y(detector.value)})` },
      node("circle", { r: 8 }), node("text", { class: "on-dot", y: 4, "text-anchor": "middle" }, index + 1)));
  return card(title,
    chart(title, { label, ends: [low, high], ticks }, linear(`${board.metric.title} AUC`, floor, 1), dots),
    node("ul", { class: "legend" }, known.map(([index, detector]) =>
      node("li", { class: style(detector) }, `${index + 1}. ${detector.name}: ${brief(detector[key])}`))));
}

function tradeOffs(board) {
  return columns(
    tradeOff(board, "latency", "Against latency", "ms a decision, on each one's own hardware"),
    tradeOff(board, "cost", "Against cost", "US dollars for the run"));
}

function rocChart(board, detectors) {
  const curves = (x, y) => detectors.map((detector, index) => {
    if (detector.value == null) return null;
    const [above, below] = [board.metric.positives, board.metric.negatives].map((classes) =>
      scoresOf(board, detector, (item) => classes.includes(item.cls)));
    const reaching = (scores, threshold) => scores.filter((score) => score >= threshold).length / scores.length;
    const thresholds = [...new Set([...above, ...below])].sort((a, b) => b - a);
    const points = thresholds.map((threshold) => `L${x(reaching(below, threshold))} ${y(reaching(above, threshold))}`);
    return node("path", { class: `c${index}`, "stroke-dasharray": index ? "5 3" : null, d: `M${x(0)} ${y(0)}${points.join("")}` });
  });
  const drawn = (x, y) => [node("line", { class: "grid", x1: x(0), y1: y(0), x2: x(1), y2: y(1) }), curves(x, y)];
  const legend = detectors.map((detector, index) => node("li", { class: `c${index}` },
    `${index ? "┅" : "━"} ${detector.name}: ${detector.value == null ? "no curve, since items failed" : fixed(detector.value)}`));
  return card(`ROC for ${board.metric.title}`,
    chart("ROC curves", linear("Share of real transitions flagged", 0, 1), linear("Share of spliced ones caught", 0, 1), drawn),
    node("ul", { class: "legend" }, legend));
}

function classChart(board, detector) {
  const all = scoresOf(board, detector, () => true);
  const classes = Object.keys(board.classes).filter((cls) => scoresOf(board, detector, (item) => item.cls === cls).length);
  const boxes = (x, y) => classes.map((cls, index) => {
    const scores = scoresOf(board, detector, (item) => item.cls === cls);
    const at = (share) => x(scores[Math.round(share * (scores.length - 1))]);
    const isReal = board.items.find((item) => item.cls === cls).real;
    return node("g", { class: isReal ? "real" : "spliced", transform: `translate(0 ${y(index)})` },
      node("line", { x1: at(0), x2: at(1) }),
      node("rect", { x: at(0.25), width: at(0.75) - at(0.25), y: -9, height: 18, opacity: 0.35 }),
      node("line", { x1: at(0.5), x2: at(0.5), y1: -9, y2: 9, "stroke-width": 3 }));
  });
  const up = { ends: [classes.length - 0.5, -0.5], ticks: classes.map((cls, index) => [index, board.classes[cls]]) };
  const across = linear("Score: range, quartiles, median", all[0] ?? 0, all.at(-1) ?? 1);
  return card(`Scores of ${detector.name}`, chart("Scores by class", across, up, boxes, 128));
}

/** Two detectors to compare: at first, the best one and the best other control. */
function twoDetectors(board, change) {
  const names = board.detectors.map((detector) => detector.name);
  const control = board.detectors.findIndex((detector, index) => index && detector.control);
  return [choice("Detector", names, change), choice("Compared with", names, change, control < 0 ? Math.min(1, names.length - 1) : control)];
}

function curves(board) {
  const shown = columns();
  const draw = () => {
    const detectors = choices.map((one) => board.detectors[one.chosen()]);
    shown.replaceChildren(rocChart(board, detectors), ...detectors.map((detector) => classChart(board, detector)));
  };
  const choices = twoDetectors(board, draw);
  draw();
  return [node("div", { class: "controls" }, choices), shown];
}
