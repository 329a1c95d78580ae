// The cards that show one item: its screens, each chosen detector's verdict, its relatives, and every score.

const FALSE_ALARM_PERCENTAGES = ["5", "1", "10"];

const allowedFalseAlarms = () => Number(chosen("alarms", FALSE_ALARM_PERCENTAGES));
const sideOf = (board, isReal) => (isReal ? board.realWord : "spliced");

/** A link from the item `shown` to a relative, which keeps the reader's place in the list. An excerpt has no links. */
function itemLink(board, shown, relative, text) {
  const from = parameter("from") ?? shown.sid;
  const changes = { item: relative.sid, from: from === relative.sid ? null : from };
  return board.isExcerpt ? text : viewLink(changes, "item", text);
}

/** What a score means at a threshold, and whether that is right. */
function verdictOf(item, score, threshold) {
  if (score == null) return { isRight: false, text: "no score" };
  if (threshold == null) return { isRight: false, text: "no threshold" };
  const isFlagged = score > threshold;
  if (item.real) return { isRight: !isFlagged, text: isFlagged ? "false alarm" : "rightly passed" };
  return { isRight: isFlagged, text: isFlagged ? "caught" : "missed" };
}

function itemCard(board, item, prefix, ...more) {
  const { name, meaning, note } = board.classes[item.cls];
  const facts = [item.sid, item.tier && `${item.tier} tier`, item.source, board.synthetic && "synthetic screens"];
  return card([prefix, tinted(item.real, `${name} (${sideOf(board, item.real)})`)],
    faint(`${meaning} `, facts.filter(Boolean).join(" · ")),
    itemScreens(item),
    note && faint(note),
    more);
}

/** What a detector said or drew for each item. It is loaded only when it is shown. */
function withDetails(board, detector, content) {
  const path = `${board.folder}/detector-${board.detectors.indexOf(detector)}.js`;
  return loaded(`The output of ${detector.name}`, path, content);
}

/** The note on a picture that a result names, but that did not come with it. */
function unpublished(board, detector, name, details) {
  if (board.isExcerpt) return faint(`The file of its picture “${name}” is missing. To draw it again, give --fresh.`);
  const isHeatMap = name.startsWith("heat_map");
  const hasOthers = Object.values(details).some(({ images }) => images?.some(([other, src]) => src && other === name));
  const worst = { detector: detector.id, show: "mistakes", class: null, alarms: null, item: null, from: null };
  return faint(`Its ${isHeatMap ? "heat map" : `picture “${name}”`} of this item is not published. `,
    isHeatMap && hasOthers ? viewLink(worst, "item", "See those of its worst mistakes.") : null);
}

function detectorCard(board, detector, index) {
  const [item, score] = [board.items[index], detector.scores[index]];
  const threshold = thresholdOf(board, detector, allowedFalseAlarms());
  const verdict = verdictOf(item, score, threshold);
  const output = (details) => {
    if (!details[index]) return faint("It gave no reply or picture.");
    const { images = [], texts = [], readouts } = details[index];
    const more = readouts ? [["Readouts (further figures of its own, which are not ranked)", readouts]] : [];
    const entries = [...texts, ...more].map(([name, text]) =>
      [node("dt", {}, name), node("dd", { tabindex: 0 }, text)]);
    const missing = images.filter(([, src]) => !src).map(([name]) => unpublished(board, detector, name, details));
    return [drawings(item, images), missing, node("dl", { class: "output" }, entries)];
  };
  return card([`${detector.name}: `, tinted(verdict.isRight, verdict.text)],
    faint(`Score: ${brief(score)}.`, threshold == null ? null : ` It flags scores above ${brief(threshold)}.`),
    withDetails(board, detector, output));
}

function quartetCard(board, fork, index) {
  // By how two places in FORK_ITEMS differ: the low bit is the outcome, and the high bit the action.
  const relations = [", this item", ", its twin with the same action", ", its twin with the same outcome", ""];
  const lines = fork.map((other, place) => {
    const item = board.items[other];
    const text = `${FORK_ITEMS[place]}: ${board.classes[item.cls].name} (${sideOf(board, item.real)})`;
    return node("li", {},
      other === index ? text : itemLink(board, board.items[index], item, text),
      relations[place ^ fork.indexOf(index)]);
  });
  const meaning = faint("Two actions on one screen, each shown with either outcome.");
  return card("Its quartet", meaning, forkScreens(board, fork), node("ul", {}, lines));
}

function twinCard(board, detector, item) {
  const twin = board.items[item.twin];
  const drawn = (details) => {
    const figures = drawings(twin, details[item.twin]?.images);
    return figures && [faint(`What ${detector.name} drew for the twin:`), figures];
  };
  const link = itemLink(board, item, twin, `Open ${twin.sid}`);
  return itemCard(board, twin, "Its twin: ",
    faint("A twin has the same step or the same outcome. ", board.isExcerpt ? null : link),
    withDetails(board, detector, drawn));
}

/** `relatives` are pairs of an item's index and its column's title. */
function scoresCard(board, index, relatives) {
  const cellsOf = (detector) => {
    const score = detector.scores[index];
    const place = score == null ? "-" : percent(shareBelow(scoresOf(board, detector), score));
    const texts = [brief(score), place, ...relatives.map(([other]) => brief(detector.scores[other]))];
    return texts.map((text) => node("td", {}, text));
  };
  const titles = ["Score", "Items below", ...relatives.map(([, title]) => title)];
  return card(board.detectors.length > 1 ? "Every detector" : "Its scores",
    faint("Each has a scale of its own. “Items below” is the share of all items that it scored lower than this one."),
    detectorTable("Every detector's score", board, titles, cellsOf));
}

function itemCards(board, index, detectors) {
  const item = board.items[index];
  const fork = board.quartets.find((indices) => indices.includes(index));
  let [prefix, relatives, relativesCard] = ["", [], null];
  if (fork) {
    prefix = `${FORK_ITEMS[fork.indexOf(index)]}: `;
    relatives = fork.map((other, place) => [other, FORK_ITEMS[place]]).filter(([other]) => other !== index);
    relativesCard = quartetCard(board, fork, index);
  } else if (item.twin != null) {
    relatives = [[item.twin, "Twin's score"]];
    relativesCard = twinCard(board, detectors[0], item);
  }
  return [
    columns(itemCard(board, item, prefix), detectors.map((detector) => detectorCard(board, detector, index))),
    columns(relativesCard, scoresCard(board, index, relatives)),
  ];
}
