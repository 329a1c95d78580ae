// The cards that show one item: its screens, each chosen detector's verdict, its relatives, and every score.

const FALSE_ALARM_PERCENTAGES = ["5", "1", "10"];

const allowedFalseAlarms = () => Number(chosen("alarms", FALSE_ALARM_PERCENTAGES));
const sideOf = (board, isReal) => (isReal ? board.realWord : "spliced");
const itemLink = (item, text) => viewLink({ item: item.sid }, "item", text);

/** What a score means at a threshold, and whether that is right. */
function verdictOf(item, score, threshold) {
  if (score == null) return { isRight: false, text: "no score" };
  if (threshold == null) return { isRight: false, text: "no threshold" };
  const isFlagged = score > threshold;
  if (item.real) return { isRight: !isFlagged, text: isFlagged ? "false alarm" : "rightly passed" };
  return { isRight: isFlagged, text: isFlagged ? "caught" : "missed" };
}

function itemCard(board, item, prefix, ...more) {
  const { name, meaning } = board.classes[item.cls];
  const facts = [item.sid, item.tier && `${item.tier} tier`, item.source, board.synthetic && "synthetic screens"];
  return card([prefix, tinted(item.real, `${name} (${sideOf(board, item.real)})`)],
    faint(`${meaning} `, facts.filter(Boolean).join(" · ")),
    itemScreens(item),
    more);
}

/** What a detector said or drew for each item. It is loaded only when it is shown. */
function withDetails(board, detector, content) {
  const path = `${board.folder}/detector-${board.detectors.indexOf(detector)}.js`;
  return loaded(`The output of ${detector.name}`, path, content);
}

/** The note on a picture that a result names, but that did not come with it. */
function unpublished(detector, name, details) {
  const isHeatMap = name.startsWith("heat_map");
  const hasOthers = Object.values(details).some(({ images }) => images?.some(([other, src]) => src && other === name));
  const worst = { detector: detector.id, show: "mistakes", class: null, alarms: null, item: null };
  return faint(`Its ${isHeatMap ? "heat map" : `picture “${name}”`} of this item is not published. `,
    isHeatMap && hasOthers ? viewLink(worst, "item", "See those of its worst mistakes.") : null);
}

function detectorCard(board, detector, index) {
  const [item, score] = [board.items[index], detector.scores[index]];
  const threshold = thresholdOf(board, detector, allowedFalseAlarms());
  const verdict = verdictOf(item, score, threshold);
  const output = (details) => {
    if (!details[index]) return faint("The site has no reply or picture from it.");
    const { images = [], texts = [] } = details[index];
    const entries = texts.map(([name, text]) => [node("dt", {}, name), node("dd", { tabindex: 0 }, text)]);
    const missing = images.filter(([, src]) => !src).map(([name]) => unpublished(detector, name, details));
    return [drawings(item, images), missing, node("dl", { class: "output" }, entries)];
  };
  return card([`${detector.name}: `, tinted(verdict.isRight, verdict.text)],
    faint(`Score: ${brief(score)}.`, threshold == null ? null : ` It flags scores above ${brief(threshold)}.`),
    withDetails(board, detector, output));
}

function quartetCard(board, fork, index) {
  const lines = fork.map((other, place) => {
    const text = `${FORK_ITEMS[place]} (${sideOf(board, board.items[other].real)})`;
    return node("li", {}, other === index ? `${text}: this item` : itemLink(board.items[other], text));
  });
  const meaning = faint("Two actions on one screen, each shown with either outcome.");
  return card("Its quartet", meaning, forkScreens(board, fork), node("ul", {}, lines));
}

function twinCard(board, detector, index) {
  const twin = board.items[index];
  const drawn = (details) => {
    const figures = drawings(twin, details[index]?.images);
    return figures && [faint(`What ${detector.name} drew for the twin:`), figures];
  };
  return itemCard(board, twin, "Its twin: ",
    faint("A twin has the same step or the same outcome. ", itemLink(twin, `Open ${twin.sid}`)),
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
  return card("Every detector",
    faint("Each has a scale of its own. “Items below” is the share of all items that it scored lower than this one."),
    detectorTable("Every detector's score", board, titles, cellsOf));
}

function itemCards(board, index) {
  const item = board.items[index];
  const detectors = [...new Set(chosenDetectors(board))];
  const fork = board.quartets.find((indices) => indices.includes(index));
  let [prefix, relatives, relativesCard] = ["", [], null];
  if (fork) {
    prefix = `${FORK_ITEMS[fork.indexOf(index)]}: `;
    relatives = fork.map((other, place) => [other, FORK_ITEMS[place]]).filter(([other]) => other !== index);
    relativesCard = quartetCard(board, fork, index);
  } else if (item.twin != null) {
    relatives = [[item.twin, "Twin's score"]];
    relativesCard = twinCard(board, detectors[0], item.twin);
  }
  return [
    columns(itemCard(board, item, prefix), detectors.map((detector) => detectorCard(board, detector, index))),
    columns(relativesCard, scoresCard(board, index, relatives)),
  ];
}
