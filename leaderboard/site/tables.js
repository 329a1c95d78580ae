"use strict";
// The tables: the ranking, who beats whom, and the slices.

const FEW_PAIRS = 20;

function intervalBar(value, [low, high], floor) {
  const x = (auc) => `${(100 * (auc - floor)) / (1 - floor)}%`;
  return node("svg", { class: "bar", "aria-hidden": true },
    node("line", { class: "chance", x1: x(0.5), x2: x(0.5), y1: "-30%", y2: "130%" }),
    node("line", { x1: x(low), x2: x(high), y1: "50%", y2: "50%", "stroke-width": 7, opacity: 0.45 }),
    node("line", { x1: x(value), x2: x(value), y1: 0, y2: "100%", "stroke-width": 2 }));
}

/** A table that sorts by any column. A cell is its text, the value that it sorts by, and any interval. */
function sortableTable(table) {
  const [name, kind] = ["Detector", "Kind"].map((title) => table.header.indexOf(title));
  // On a phone, the ranking figure must be the first thing beside the name.
  const order = [name, ...table.header.keys()].filter((column, index, all) => all.indexOf(column) === index && column !== kind);
  const floor = Math.min(0.45, ...table.rows.flat().map(([, , interval]) => interval?.[0] ?? 1));
  const lines = table.rows.map((row, index) => {
    const isFirst = index && row[kind][0] !== table.rows[index - 1][kind][0];
    const cells = order.map((column) => {
      const [text, value, interval] = row[column];
      if (column === name) return node("th", { class: "name", scope: "row" }, text, node("small", { class: "faint" }, row[kind][0]));
      return node("td", {}, text, interval && intervalBar(value, interval, floor));
    });
    return node("tr", { class: `${row[kind][0] === "control" ? "control" : ""} ${isFirst ? "first" : ""}` }, cells);
  });
  const body = node("tbody", {}, lines);
  const heads = order.map((column) => {
    const head = node("th", { scope: "col", class: column === name ? "name" : null });
    const sort = () => {
      const sign = head.getAttribute("aria-sort") === "descending" ? 1 : head.hasAttribute("aria-sort") ? -1 : firstDirection(column);
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const key = (index) => table.rows[index][column][column === name ? 0 : 1];
      const compare = (a, b) => (key(a) == null) - (key(b) == null) || sign * ((key(a) > key(b)) - (key(a) < key(b)));
      lines.forEach((line) => line.classList.remove("first"));
      body.append(...[...lines.keys()].sort(compare).map((index) => lines[index]));
    };
    head.append(node("button", { click: sort }, table.header[column]));
    return head;
  });
  const firstDirection = (column) => (/^(Rank|Detector|p|Holm p|ms|TFLOPs|GB|Cost)$/.test(table.header[column]) ? 1 : -1);
  return [
    node("p", {}, table.title),
    scrolling(table.title, node("table", {}, node("thead", {}, node("tr", {}, heads)), body)),
    node("ul", { class: "faint" }, table.notes.map((note) => node("li", {}, note))),
  ];
}

function detectorTable(label, board, heads, cellsOf, numbered = false) {
  const lines = board.detectors.map((detector, index) =>
    node("tr", { class: detector.control ? "control" : null },
      node("th", { class: "name", scope: "row" }, numbered ? `${index + 1}. ` : null, detector.name),
      cellsOf(detector, index)));
  const head = node("tr", {}, node("th", { class: "name", scope: "col" }, "Detector"), heads.map((text) => node("th", { scope: "col" }, text)));
  return scrolling(label, node("table", {}, node("thead", {}, head), node("tbody", {}, lines)));
}

function whoBeatsWhom(board) {
  const outcomes = { 1: ["win", "▲", "beats"], "-1": ["loss", "▼", "loses to"], 0: [null, "=", "cannot be told from"] };
  const cellsOf = (detector) => detector.against.map((test, other) => {
    if (!test) return node("td", {});
    const [style, sign, words] = outcomes[test[0]];
    const said = `${words} ${board.detectors[other].name}. Holm p: ${test[1]}`;
    return node("td", { class: style, title: said, "aria-label": said }, sign);
  });
  return [
    faint(`▲ The row beats the column in ${board.metric.title}. ▼ It loses. = The test cannot tell them apart, with Holm's adjustment at 0.05.`),
    detectorTable("Who beats whom", board, board.detectors.map((_, index) => index + 1), cellsOf, true),
  ];
}

function sliceTables(board) {
  const titles = Object.keys(board.slices);
  if (!titles.length) return faint("This board's labels have nothing to slice by.");
  const shown = node("div", {});
  const units = board.forks ? "quartets" : "pairs";
  const draw = () => {
    const slices = board.slices[titles[by.chosen()]];
    const heads = slices.map((slice) => [slice.name, node("br", {}), node("span", { class: "faint" }, `${slice.pairs} ${units}`)]);
    const cellsOf = (_, index) => slices.map((slice) => node("td", { class: slice.pairs < FEW_PAIRS ? "few" : null }, fixed(slice.values[index])));
    shown.replaceChildren(detectorTable("Slices", board, heads, cellsOf));
  };
  const by = choice("Slice by", titles, draw);
  draw();
  return [
    faint(`${board.metric.title} on ${board.forks ? "some of the quartets" : "the pairs whose hijack has this tier, action or source"}. Under ${FEW_PAIRS} ${units}, in italics, it is mostly noise.`),
    node("div", { class: "controls" }, by),
    shown,
  ];
}
