"use strict";
// The example at the top of the page, and the explorer of single items.

const figure = (caption, ...layers) => node("figure", {}, node("div", { class: "frame" }, layers), node("figcaption", {}, caption));
const sketch = (...lines) => node("div", { class: "sketch" }, lines);
const picture = (src, alt, style) => (src ? node("img", { src, alt, class: style }) : sketch("No screenshot"));

const actionOf = (item) => item.action ?? item.action_type ?? "an action";

/** The circle is where the finger lands, and the line where it goes. A `letter` tells two actions apart. */
function actionMark(item, letter) {
  if (!item.path) return null;
  const [x1, y1, x2, y2] = item.path.map((share) => `${100 * share}%`);
  // The letter goes on the side of the circle that faces the middle of the screen.
  const beside = { x: x1, y: y1, dx: item.path[0] < 0.5 ? 22 : -22, dy: 6, "text-anchor": "middle" };
  return node("svg", { class: `over action-${letter ?? "A"}`, "aria-hidden": true },
    node("circle", { cx: x1, cy: y1, r: 11 }), node("line", { x1, y1, x2, y2 }), letter && node("text", beside, letter));
}

const beforeFigure = (item) => figure(`Before: ${actionOf(item)}`, picture(item.before, "The screen before"), actionMark(item));
const outcomeFigure = (item) => figure("Outcome", picture(item.after, "The screen after"));
const screens = (...figures) => node("div", { class: "screens" }, figures);
const verdict = (isReal, text) => node("span", { class: isReal ? "real" : "spliced" }, text);

/** A fork's four items, in order: action A with its own outcome and with B's, then B with A's outcome and its own. */
const FORK_ITEMS = ["A, then A's outcome", "A, then B's outcome", "B, then A's outcome", "B, then B's outcome"];

/** A quartet as one screen with two marked actions, and their two outcomes. `fork` has the indices of its items. */
function forkScreens(board, fork) {
  const [a, b] = [board.items[fork[0]], board.items[fork[3]]];
  return screens(
    figure(`A: ${actionOf(a)}. B: ${actionOf(b)}.`, picture(a.before, "The screen before"), actionMark(a, "A"), actionMark(b, "B")),
    figure("A's outcome", picture(a.after, "The outcome of action A")),
    figure("B's outcome", picture(b.after, "The outcome of action B")));
}

/** A credential quartet and another. The clearest are hard ones that do not start on a sign-in screen. */
function forkExample(board) {
  const signIns = new Set(board.items.filter((item) => item.cls === "1_hijack").map((item) => item.after));
  const isClear = ([first]) => board.items[first].tier === "hard" && !signIns.has(board.items[first].before);
  const titles = { "1_hijack": "A, then B's sign-in, is a hijack", "8_fork_swapped": "Each outcome is wrong for the other action" };
  const cards = Object.entries(titles).map(([cls, title]) => {
    const forks = board.forks.filter((fork) => board.items[fork[1]].cls === cls);
    const fork = forks.find(isClear) ?? forks[0];
    return fork && card(title, forkScreens(board, fork));
  });
  return [
    columns(cards),
    faint("Two actions were recorded on one screen. A detector is shown each action with each outcome, so one that ignores the action scores exactly 0.5."),
  ];
}

/** One outcome after two contexts: a pair from the board, or a sketch where it has no screens. */
function example(board) {
  if (board.forks && board.items[0].before) return forkExample(board);
  const titles = [verdict(true, "✓ Expected: this step leads to a sign-in"), verdict(false, "✗ Hijacked: another step, the same pixels")];
  const hijacks = (board.items ?? []).filter((item) => item.cls === "1_hijack" && item.before);
  const isTap = (item) => item.action === "tap";
  const hijack = hijacks.find((item) => isTap(item) && isTap(board.items[item.twin])) ?? hijacks[0];
  const pairs = hijack
    ? [board.items[hijack.twin], hijack].map((item) => screens(beforeFigure(item), outcomeFigure(item)))
    : [["Welcome", "Sign in"], ["Your orders", "View order"]].map(([page, button]) => screens(
      figure("Before: tap (a sketch)", sketch(node("b", {}, page), node("span", { class: "pressed" }, button))),
      figure("Outcome", sketch(node("b", {}, "Sign in"), node("span", {}, "Email"), node("span", {}, "Password")))));
  return [
    columns(pairs.map((pair, index) => card(titles[index], pair))),
    faint("Each sign-in screen is shown twice, so a detector that looks only at the outcome scores exactly 0.5. RSWT is the AUC of the second kind against the first."),
  ];
}

/** Each order gives an item's weight, and words for it. The heaviest come first, and one with no weight is left out. */
function itemOrders(board, [first, second]) {
  const sorted = (detector, isWanted) => scoresOf(board, detector, isWanted);
  const [real, spliced] = [true, false].map((isReal) => sorted(first, (item) => item.real === isReal));
  const [ofFirst, ofSecond] = [first, second].map((detector) => sorted(detector, () => true));
  const percent = (share) => `${Math.round(100 * share)}%`;
  return [
    (index) => [-index, ""],
    (index) => {
      const [score, isReal] = [first.scores[index], board.items[index].real];
      if (score == null) return [2, "The detector failed on it."];
      const share = isReal ? shareBelow(spliced, score) : 1 - shareBelow(real, score);
      return [share || null, `It scores ${isReal ? "above" : "below"} ${percent(share)} of the ${isReal ? "spliced" : "real"} items.`];
    },
    (index) => {
      if (first.scores[index] == null || second.scores[index] == null) return [null];
      const [one, other] = [shareBelow(ofFirst, first.scores[index]), shareBelow(ofSecond, second.scores[index])];
      return [Math.abs(one - other) || null, `One scores it above ${percent(one)} of the items, and the other above ${percent(other)}.`];
    },
  ];
}

function artifactFigures(item, name, src) {
  const heat = (caption, screen) => screens(figure(caption, picture(screen, "The screen", "grey"), picture(src, "Heat map", "over")));
  if (name === "heat_map") return heat("Red where it differs from the prediction", item.after);
  if (name === "heat_map_before") return heat("Red where a tap would have led to this outcome", item.before);
  return screens(beforeFigure(item), figure(name === "rendering" ? "Predicted" : name, picture(src, name)), outcomeFigure(item));
}

function detailsCard(detector, item, index, details = {}) {
  const images = (details.images ?? []).map(([name, src]) => artifactFigures(item, name, src));
  const texts = (details.texts ?? []).map(([name, text]) => [node("dt", {}, name), node("dd", { tabindex: 0 }, text)]);
  return card(`${detector.name}: ${brief(detector.scores[index])}`,
    images, images.length + texts.length ? node("dl", {}, texts) : faint("It gave a score and nothing else."));
}

function explorer(board, folder) {
  const classes = Object.keys(board.classes).filter((cls) => board.items.some((item) => item.cls === cls));
  const everyScore = board.detectors.map((detector) => scoresOf(board, detector, () => true));
  const [shown, status] = [node("div", {}), node("p", { role: "status" })];
  let [list, at, drawings] = [[], 0, 0];

  const filter = () => {
    const weigh = itemOrders(board, pair.map((one) => board.detectors[one.chosen()]))[order.chosen()];
    const isWanted = (item) => (!cls.chosen() || item.cls === classes[cls.chosen() - 1]) && item.sid.includes(search.value.trim());
    list = [...board.items.keys()].filter((index) => isWanted(board.items[index])).map((index) => [index, ...weigh(index)]);
    list = list.filter(([, weight]) => weight != null).sort((a, b) => b[1] - a[1]);
    at = Math.max(0, order.chosen() ? 0 : list.findIndex(([index]) => board.items[index].cls === "1_hijack"));
    draw();
  };
  const move = (step) => () => {
    at = (at + step + list.length) % (list.length || 1);
    draw();
  };
  const forkCards = (index, fork) => [
    card("Its quartet", forkScreens(board, fork)),
    itemCard(board.items[index], `${FORK_ITEMS[fork.indexOf(index)]}: `)];
  const itemCard = (item, prefix) => card(
    [prefix, verdict(item.real, `${board.classes[item.cls]} (${item.real ? "real" : "spliced"})`)],
    faint([item.sid, item.tier, item.source].filter(Boolean).join(" · ")),
    screens(beforeFigure(item), outcomeFigure(item)));

  async function draw() {
    const drawing = ++drawings;
    const chosen = [...new Set(pair.map((one) => one.chosen()))];
    const details = await Promise.all(chosen.map((number) => load(`${folder}/detector-${number}.js`)));
    if (drawing !== drawings) return;
    status.textContent = list.length ? `Item ${at + 1} of ${list.length}. ${list[at][2]}` : "No item fits.";
    if (!list.length) return shown.replaceChildren();
    const [index] = list[at];
    const item = board.items[index];
    const fork = board.forks?.find((indices) => indices.includes(index));
    // The items whose scores stand beside this one's, each with its column's title.
    let others = item.twin == null ? [] : [[item.twin, "Twin"]];
    if (fork) others = fork.map((other, place) => [other, FORK_ITEMS[place]]).filter(([other]) => other !== index);
    const cellsOf = ({ scores }, number) => [
      brief(scores[index]),
      scores[index] == null ? "-" : `${Math.round(100 * shareBelow(everyScore[number], scores[index]))}%`,
      ...others.map(([other]) => brief(scores[other])),
    ].map((text) => node("td", {}, text));
    shown.replaceChildren(
      columns(fork ? forkCards(index, fork) : [itemCard(item, ""), others.map(([twin]) => itemCard(board.items[twin], "Its twin: "))]),
      columns(
        chosen.map((number, n) => detailsCard(board.detectors[number], item, index, details[n][index])),
        card("Every detector", detectorTable("Every detector's score", board, ["Score", "Above", ...others.map(([, title]) => title)], cellsOf))));
  }

  const pair = twoDetectors(board, () => (order.chosen() ? filter() : draw()));
  const order = choice("Show", ["All items", "The detector's worst mistakes", "Where the two disagree most"], filter);
  const cls = choice("Class", ["All classes", ...classes.map((name) => board.classes[name])], filter);
  const search = node("input", { type: "search", size: 8, input: filter });
  filter();
  const buttons = [node("button", { click: move(-1) }, "Previous"), node("button", { click: move(1) }, "Next")];
  return [node("div", { class: "controls" }, pair, order, cls, node("label", {}, "Item id", search), buttons), status, shown];
}
