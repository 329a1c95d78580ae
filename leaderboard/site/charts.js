// The SVG charts: the ranking metric against latency and cost, ROC curves, and scores by class.

const [WIDTH, RIGHT, TOP, BOTTOM] = [380, 28, 14, 38];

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
  const power = 10 ** Math.ceil(Math.log10(span / 5));
  const step = [0.1, 0.2, 0.5, 1].map((part) => part * power).find((size) => span / size <= 6);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  const values = Array.from({ length }, (_, index) => (first + index) * step);
  return { label, ends: [low, high], ticks: values.map((value) => [value, brief(value)]) };
}

const axisTitle = (board, title) => (board.synthetic ? `${title} (synthetic)` : title);

function tradeOff(board, key, title, label) {
  const known = [...board.detectors.entries()].filter(([, detector]) => detector[key] > 0 && detector.value != null);
  if (!known.length) return card(title, faint("No detector on this board has this figure."));
  const powers = known.map(([, detector]) => Math.log10(detector[key]));
  const [low, high] = [Math.floor(Math.min(...powers) - 0.1), Math.ceil(Math.max(...powers) + 0.1)];
  const ticks = Array.from({ length: high - low + 1 }, (_, index) => [low + index, brief(10 ** (low + index))]);
  const lowest = Math.min(0.45, ...known.map(([, detector]) => detector.value - 0.03));
  const style = (detector) => (detector.floor ? "c2" : "c0");
  const dots = (x, y) => known.map(([index, detector], n) =>
    node("g", { class: style(detector), transform: `translate(${x(powers[n])} ${y(detector.value)})` },
      node("circle", { r: 8 }), node("text", { class: "on-dot", y: 4, "text-anchor": "middle" }, index + 1)));
  const floor = board.detectors.find(({ id, value }) => id === board.floor && value >= lowest);
  const marks = (x, y) => [
    floor && node("line", { class: "c2 dashed", x1: x(low), x2: x(high), y1: y(floor.value), y2: y(floor.value) }),
    dots(x, y),
  ];
  return card(title,
    chart(title, { label, ends: [low, high], ticks }, linear(axisTitle(board, board.metric.name), lowest, 1), marks),
    node("ul", { class: "legend" }, known.map(([index, detector]) =>
      node("li", { class: style(detector) }, `${index + 1}. ${detector.name}: ${brief(detector[key])}`))),
    faint(floor && `The dashed line is the floor: ${floor.name}. `, board.leftOut[key]));
}

function tradeOffs(board) {
  return columns(
    tradeOff(board, "latency", "Against latency", "Milliseconds a decision, on each one's own hardware"),
    tradeOff(board, "cost", "Against cost", "US dollars for the run"));
}

function rocPath(board, detector, x, y) {
  const [spliced, real] = [board.roc.spliced, board.roc.real].map((classes) =>
    scoresOf(board, detector, (item) => classes.includes(item.cls)));
  const reaching = (scores, threshold) => 1 - countLow(scores, (score) => score < threshold) / scores.length;
  const thresholds = [...new Set([...spliced, ...real])].sort((a, b) => b - a);
  const points = thresholds.map((threshold) => `L${x(reaching(real, threshold))} ${y(reaching(spliced, threshold))}`);
  return `M${x(0)} ${y(0)}${points.join("")}`;
}

function rocChart(board, detectors) {
  const marks = (x, y) => [
    node("line", { class: "grid", x1: x(0), y1: y(0), x2: x(1), y2: y(1) }),
    detectors.map((detector, n) =>
      detector.value == null ? null : node("path", { class: `c${n}`, d: rocPath(board, detector, x, y) })),
  ];
  const legend = detectors.map(({ name, value }, n) => node("li", { class: `c${n}` },
    `${n ? "┅" : "━"} ${name}: ${value == null ? "no curve, since items failed" : fixed(value)}`));
  const across = linear(`False alarms on ${board.realWord} items`, 0, 1);
  const up = linear(axisTitle(board, "Spliced items caught"), 0, 1);
  return card("ROC curve",
    chart("ROC curves", across, up, marks),
    node("ul", { class: "legend" }, legend),
    faint(`Each point is a threshold, and the area below the curve is the AUC. ${board.roc.caption}`));
}

function classChart(board, detector) {
  const all = scoresOf(board, detector);
  const classes = Object.entries(board.classes)
    .map(([cls, facts]) => ({ ...facts, scores: scoresOf(board, detector, (item) => item.cls === cls) }))
    .filter(({ scores }) => scores.length);
  const boxes = (x, y) => classes.map(({ scores, real }, index) => {
    const at = (share) => x(scores[Math.round(share * (scores.length - 1))]);
    return node("g", { class: real ? "good" : "bad", transform: `translate(0 ${y(index)})` },
      node("line", { x1: at(0), x2: at(1) }),
      node("rect", { x: at(0.25), width: at(0.75) - at(0.25), y: -9, height: 18, opacity: 0.35 }),
      node("line", { x1: at(0.5), x2: at(0.5), y1: -9, y2: 9, "stroke-width": 3 }));
  });
  const up = { ends: [classes.length - 0.5, -0.5], ticks: classes.map(({ name }, index) => [index, name]) };
  const across = linear(axisTitle(board, "Score"), all[0] ?? 0, all.at(-1) ?? 1);
  return card(`Scores of ${detector.name}`,
    chart("Scores by class", across, up, boxes, 128),
    faint("The range, middle half and median of each class. Spliced classes are red, and should lie to the right."));
}

function curves(board) {
  const charts = () => {
    const detectors = chosenDetectors(board);
    return [
      node("p", {}, testSentence(board, detectors)),
      columns(rocChart(board, detectors), detectors.map((detector) => classChart(board, detector))),
    ];
  };
  return [
    controls(detectorChoices(board)),
    following(["detector", "versus"], charts),
    glossary(Object.values(board.classes).map(({ name, meaning }) => [name, meaning])),
  ];
}
