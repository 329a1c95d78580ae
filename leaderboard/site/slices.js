// The ranking metric on parts of the benchmark.

const FEW_PAIRS = 20;
const SLICE_MEANINGS = {
  Tier: "A tier says how hard a spliced item is meant to be.",
  Size: "A desktop's screen is wider than it is tall. Any other is a phone's.",
  Action: "An action is what the agent did, such as a tap.",
  Source: "A source is the data set that a recording is from.",
  App: "Each column has the items of one app.",
};

function sliceTables(board) {
  const titles = Object.keys(board.slices);
  if (!titles.length) return faint("This board's labels have nothing to slice by.");
  const units = board.unitName;
  const table = () => {
    const title = chosen("slice", titles);
    const slices = board.slices[title];
    const heads = slices.map((slice) => [slice.name, node("small", { class: "faint" }, `${slice.pairs} ${units}`)]);
    const cellsOf = (detector) => slices.map(({ pairs, values }) =>
      node("td", { class: pairs < FEW_PAIRS ? "few" : null }, fixed(values[board.detectors.indexOf(detector)])));
    return [faint(SLICE_MEANINGS[title]), detectorTable("Slices", board, heads, cellsOf)];
  };
  return [
    faint(
      `${board.metric.name} on a part of the benchmark. `,
      `On under ${FEW_PAIRS} ${units}, in italics, it is mostly noise. A dash means that an item failed.`),
    controls(choice("Slice by", "slice", titles.map((title) => [title, title]))),
    following(["slice"], table),
  ];
}
