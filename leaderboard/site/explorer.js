// The explorer: which items the filters choose, in what order, and moving between them.

/** The items that the first detector gets wrong or failed on. They weigh as in results/mistakes.py. */
function mistakes(board, [detector]) {
  const threshold = thresholdOf(board, detector, allowedFalseAlarms());
  const [real, spliced] = [true, false].map((isReal) => scoresOf(board, detector, (item) => item.real === isReal));
  return (index) => {
    const [item, score] = [board.items[index], detector.scores[index]];
    if (score == null) return { weight: 2, why: "The detector failed on it." };
    if (verdictOf(item, score, threshold).isRight) return null;
    const weight = item.real ? shareBelow(spliced, score) : 1 - shareBelow(real, score);
    const kind = item.real ? "A false alarm: it scores above" : "A miss: it scores below";
    const ties = (item.real ? spliced : real).includes(score) ? ", with ties as half" : "";
    return { weight, why: `${kind} ${percent(weight)} of the ${sideOf(board, !item.real)} items${ties}.` };
  };
}

function disagreements(board, detectors) {
  const sorted = detectors.map((detector) => scoresOf(board, detector));
  return (index) => {
    if (detectors.some((detector) => detector.scores[index] == null)) return null;
    const [one, other] = detectors.map((detector, n) => shareBelow(sorted[n], detector.scores[index]));
    const why = `One scores it above ${percent(one)} of the items, and the other above ${percent(other)}.`;
    return one === other ? null : { weight: Math.abs(one - other), why };
  };
}

/** Each list weighs an item by its index. The heaviest come first, and one with no weight is left out. */
const LISTS = {
  all: { title: "All items", weigher: () => () => ({ weight: 0, why: "" }) },
  mistakes: { title: "The detector's worst mistakes", weigher: mistakes },
  disagreements: { title: "Where the two disagree most", weigher: disagreements },
};

/**
 * The chosen list, the index of the item to show, and the reader's place in the list. Either is -1 if there is none.
 * The place is that of the item shown, or of the one `from` which the reader opened it.
 */
function selection(board) {
  const show = chosen("show", Object.keys(LISTS));
  const cls = chosen("class", Object.keys(board.classes), null);
  const weigh = LISTS[show].weigher(board, chosenDetectors(board));
  const list = board.items
    .map((item, index) => ({ item, index, ...weigh(index) }))
    .filter(({ item, weight }) => weight != null && (!cls || item.cls === cls))
    .sort((a, b) => b.weight - a.weight);
  const asked = parameter("item")?.toLowerCase();
  const first = (show === "all" && list.find((entry) => entry.index === board.hijacks[0])) || list[0];
  const index = asked ? board.items.findIndex((item) => item.sid.toLowerCase() === asked) : (first?.index ?? -1);
  const from = list.findIndex(({ item }) => item.sid === parameter("from"));
  return { list, index, place: from >= 0 ? from : list.findIndex((entry) => entry.index === index) };
}

function statusOf(board, { list, index, place }) {
  const [item, listed, position] = [board.items[index], list[place], `${place + 1} of ${list.length}`];
  if (item && listed?.item === item) return `Item ${position}: ${item.sid}. ${listed.why}`;
  if (item && listed) return [`${item.sid}. `, itemLink(board, item, listed.item, `Back to item ${position}.`)];
  if (item) return `${item.sid} is not among the ${list.length} that “Show” and “Class” choose.`;
  if (parameter("item")) return `This board has no item “${parameter("item")}”. Ids look like ${board.items[0].sid}.`;
  return "No item fits “Show” and “Class”.";
}

function itemFilters(board) {
  const restart = { resets: () => ["item", "from"] };
  const lists = Object.entries(LISTS).map(([name, { title }]) => [name, title]);
  const classes = Object.entries(board.classes).map(([cls, { name }]) => [cls, name]);
  const percentages = FALSE_ALARM_PERCENTAGES.toSorted((a, b) => a - b).map((value) => [value, `${value}%`]);
  const id = node("input", { type: "search", size: 8, autocapitalize: "none" });
  const submit = (event) => {
    event.preventDefault();
    go(addressWith({ item: id.value.trim() || null, from: null }, "item"));
  };
  return controls(
    detectorChoices(board),
    choice("Show", "show", lists, restart),
    choice("Class", "class", [["all", "All classes"], ...classes], restart),
    choice("False alarms allowed", "alarms", percentages, { fallback: FALSE_ALARM_PERCENTAGES[0] }),
    node("form", { submit }, node("label", {}, "Item id", id), node("button", {}, "Open")));
}

function itemButtons(board) {
  const move = (step) => () => {
    const { list, place } = selection(board);
    const next = list.at(place < 0 ? 0 : (place + step) % list.length);
    if (next) go(addressWith({ item: next.item.sid, from: null }, "item"));
  };
  const said = following(["item", "show", "class", "detector", "versus"], () => null, { "aria-live": "polite" });
  const copy = async () => {
    const item = board.items[selection(board).index];
    if (!item) return fill(said, "There is no item to link to.");
    history.replaceState(null, "", addressWith({ item: item.sid }, "item"));
    followAddress();
    try {
      await navigator.clipboard.writeText(location.href);
      fill(said, "Copied.");
    } catch {
      fill(said, "The browser did not allow that. The link is in its address bar.");
    }
  };
  const buttons = { Previous: move(-1), Next: move(1), "Copy link": copy };
  return controls(Object.entries(buttons).map(([text, click]) => node("button", { click }, text)), said);
}

function explorer(board) {
  const [status, shown] = [node("p", { role: "status" }), node("div", {})];
  watch(["item", "from", "show", "class", "alarms", "detector", "versus"], () => {
    const selected = selection(board);
    fill(status, statusOf(board, selected));
    fill(shown, selected.index < 0 ? null : itemCards(board, selected.index, [...new Set(chosenDetectors(board))]));
  });
  return [
    faint(
      "A spliced item has its outcome from another step, and should be flagged. ",
      `Each detector's threshold is set so that at most the allowed share of the ${board.realWord} items is flagged.`),
    itemFilters(board),
    node("div", { id: "item", tabindex: -1 }, itemButtons(board), status, shown),
  ];
}
