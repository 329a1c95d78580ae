// The ranking and the paper's quoted table, which sort by any column, with their terms and notes.

const LOW_FIRST = [
  "Rank", "Detector", "Unadjusted p", "Holm p", "ms", "TFLOPs", "GB", "Cost",
  "Sign-ins flagged at 1%", "Sign-ins flagged at 5%",
];
const OF_RANKING_METRIC = ["Rank", "95% CI", "Clustered CI", "Unadjusted p", "Holm p"];

function intervalBar(value, [low, high], lowest) {
  const x = (auc) => `${(100 * (auc - lowest)) / (1 - lowest)}%`;
  return node("svg", { class: "bar", "aria-hidden": true },
    node("line", { class: "track", x1: 0, x2: "100%", y1: "50%", y2: "50%" }),
    node("line", { class: "chance", x1: x(0.5), x2: x(0.5), y1: 0, y2: "100%" }),
    node("line", { x1: x(low), x2: x(high), y1: "50%", y2: "50%", "stroke-width": 6, opacity: 0.45 }),
    node("line", { x1: x(value), x2: x(value), y1: 0, y2: "100%", "stroke-width": 2 }));
}

/** A table's rows, each with its cells by column title. */
function rowsOf(table) {
  const cell = ([text, value, interval], column) => [table.header[column], { text, value, interval }];
  return table.rows.map((row) => Object.fromEntries(row.map(cell)));
}

/** A name that wraps at its settings, before it has to within a word. */
const breakable = (name) => name.split(/(?=\[)|(?<==)/).map((part) => [part, node("wbr", {})]);

function tableLine(row, titles, lowest) {
  const cells = titles.map((title) => {
    const { text, value, interval } = row[title];
    if (title === "Detector") return nameCell(breakable(text), node("small", { class: "faint" }, row.Kind.text));
    const style = / to |^\[/.test(text) ? "range" : null;
    return node("td", { class: style }, text, interval && intervalBar(value, interval, lowest));
  });
  const isFloor = ["control", "audit probe"].includes(row.Kind.text) && row.Rank?.value == null;
  return node("tr", { class: isFloor ? "floor" : null }, cells);
}

const sortsBy = (titles) => titles.flatMap((title) => [title, `-${title}`]);

/** The sort that a parameter asks for. It holds a column's title, after a minus sign if the highest come first. */
function sortOf(name, titles, fallback) {
  const sort = chosen(name, sortsBy(titles), fallback);
  return { title: sort.replace(/^-/, ""), isDescending: sort.startsWith("-") };
}

/** Rows with no value come last in either direction. The floor has no rank, and keeps its place in the table. */
function sortedRows(rows, { title, isDescending }) {
  const key = (row) => {
    if (title === "Rank") return row.Rank.text === "-" ? null : rows.indexOf(row);
    return title === "Detector" ? row.Detector.text.toLowerCase() : row[title].value;
  };
  const order = (a, b) => ((a > b) - (a < b)) * (isDescending ? -1 : 1);
  return [...rows].sort((a, b) => (key(a) == null) - (key(b) == null) || order(key(a), key(b)));
}

/** The lines of each track under its title. No sort mixes the tracks. */
function trackLines(table, rows, titles, sort, lowest) {
  return [...new Set(table.tracks)].map((track) => {
    const title = node("th", { scope: "colgroup", colspan: titles.length }, node("span", {}, track));
    const own = rows.filter((_, index) => table.tracks[index] === track);
    const lines = sortedRows(own, sort).map((row) => tableLine(row, titles, lowest));
    return [track ? node("tr", { class: "track" }, title) : null, lines];
  });
}

/** `name` is the parameter that holds the sort. `subtitle` gives a column's second line, if it has one. */
function sortableTable(table, { section, name, fallback, subtitle }) {
  const titles = ["Detector", ...table.header.filter((title) => title !== "Detector" && title !== "Kind")];
  const rows = rowsOf(table);
  const lowest = Math.min(0.45, ...rows.flatMap(Object.values).map((cell) => cell.interval?.[0] ?? 1));
  const heads = titles.map((title) => {
    const click = () => {
      const now = sortOf(name, titles, fallback);
      const isDescending = now.title === title ? !now.isDescending : !LOW_FIRST.includes(title);
      go(addressWith({ [name]: isDescending ? `-${title}` : title }, section));
    };
    const button = node("button", { click }, title, node("span", { class: "arrow", "aria-hidden": true }));
    const style = title === "Detector" ? "name" : null;
    return node("th", { scope: "col", class: style }, button, node("small", { class: "faint" }, subtitle(title)));
  });
  const body = node("tbody", {});
  watch([name], () => {
    const sort = sortOf(name, titles, fallback);
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[titles.indexOf(sort.title)].setAttribute("aria-sort", sort.isDescending ? "descending" : "ascending");
    fill(body, trackLines(table, rows, titles, sort, lowest));
  });
  return [unknownValue(name, sortsBy(titles)), scrollingTable(table.title, heads, body)];
}

function explanations(table) {
  const groups = Object.entries(table.terms).map(([title, terms]) => [
    node("h3", {}, title),
    glossary(Object.entries(terms)),
  ]);
  const notes = [`${table.title}.`, ...table.notes].map((note) => node("li", {}, note));
  return [groups, node("h3", {}, "Notes"), node("ul", { class: "notes" }, notes)];
}

/** A reminder, for a table sorted by another column, that the ranks and tests did not move with it. */
function sortNote(board) {
  const { title } = sortOf("sort", board.table.header, "Rank");
  if (["Detector", board.metric.column, ...OF_RANKING_METRIC].includes(title)) return null;
  const [tested] = Object.entries(board.tested).find(([, name]) => name === title) ?? [];
  return node("p", { class: "notice" },
    `Sorted by ${title}. Rank, intervals and p still belong to ${board.metric.name}. `,
    tested ? viewLink({ test: tested }, "wins", `See the tests of ${title}.`) : "This order is not tested.");
}

function ranking(board) {
  const subtitle = (title) => {
    if (OF_RANKING_METRIC.includes(title)) return `${title === "Rank" ? "by" : "of"} ${board.metric.column}`;
    return title === board.metric.column ? "AUC" : null;
  };
  return [
    following(["sort"], () => sortNote(board), { "aria-live": "polite" }),
    sortableTable(board.table, { section: "ranking", name: "sort", fallback: "Rank", subtitle }),
    explanations(board.table),
  ];
}

function quotedRanking(board) {
  const subtitle = (title) => (title === "Detector" ? null : "quoted");
  return [
    sortableTable(board.quoted, { section: "quoted", name: "quoted-sort", fallback: "-RSWT", subtitle }),
    explanations(board.quoted),
  ];
}
