// Comparing detectors: the two that a reader has chosen, and the tests between every two.

const TEST_RESULTS = {
  win: { sign: "▲", words: "beats" },
  loss: { sign: "▼", words: "loses to" },
  tie: { sign: "=", words: "cannot be told from" },
};

/** At first, the leader is compared with the floor. */
function defaultDetectors({ detectors, leader, floor }) {
  const first = detectors.find(({ id }) => id === leader) ?? detectors[0];
  const others = detectors.filter((detector) => detector !== first);
  return [first, others.find(({ id }) => id === floor) ?? others[0] ?? first];
}

function chosenDetectors(board) {
  const named = (name) => board.detectors.find((detector) => detector.id === parameter(name));
  const [first, rival] = defaultDetectors(board);
  return [named("detector") ?? first, named("versus") ?? rival];
}

function detectorChoices(board) {
  const options = board.detectors.map((detector) => [detector.id, detector.optionName]);
  const [first, rival] = defaultDetectors(board);
  // Another detector has other mistakes, so that list starts again.
  const resets = () => (parameter("show") === "mistakes" ? ["item", "from"] : []);
  return [
    choice("Detector", "detector", options, { fallback: first.id, resets }),
    choice("Compared with", "versus", options, { fallback: rival.id }),
  ];
}

function testSentence(board, [first, second]) {
  if (first === second) return "Choose two different detectors to see their test.";
  const test = first.against[board.metric.key]?.[board.detectors.indexOf(second)];
  const isAcross = first.knowsApps !== second.knowsApps && !first.floor && !second.floor;
  const why = isAcross ? ", since only one of them knows the apps" : "";
  if (!test) return `There is no test of ${first.name} against ${second.name}${why}.`;
  const [result, p] = test;
  return `${first.name} ${TEST_RESULTS[result].words} ${second.name} in ${board.metric.name} (Holm p ${p}).`;
}

function testCell(test) {
  if (!test) return node("td", { class: "faint" }, "-");
  const [result, p] = test;
  const { sign, words } = TEST_RESULTS[result];
  return node("td", { class: result }, node("span", { role: "img", "aria-label": words }, sign), node("small", {}, p));
}

function whoBeatsWhom(board) {
  const metrics = Object.keys(board.tested);
  if (!metrics.length) return faint("No two detectors on this board can be tested against each other.");
  const fallback = metrics.includes(board.metric.key) ? board.metric.key : metrics[0];
  const table = () => {
    const metric = chosen("test", metrics, fallback);
    const names = board.detectors.map((detector) => node("span", { class: "upright" }, detector.name));
    const cellsOf = (detector) => board.detectors.map((_, other) => testCell(detector.against[metric]?.[other]));
    return detectorTable(`Who beats whom in ${board.tested[metric]}`, board, names, cellsOf);
  };
  return [
    faint(
      "▲ The row beats the column. ▼ It loses. = The test cannot tell them apart. - There is no test. ",
      "The number is Holm p: how often luck alone would give such a gap, raised to allow for testing every two rows. ",
      "The tests form three families, each raised on its own: among detectors, among controls and probes, and of one ",
      "against the other. Controls and probes are shaded, and adding one moves no rank. ",
      board.table.tracks[0] ? "Detectors that know the apps are tested apart, in families of their own. " : null,
      "Under 0.05 counts as significant."),
    controls(choice("Tested metric", "test", Object.entries(board.tested), { fallback })),
    following(["test"], table),
  ];
}
