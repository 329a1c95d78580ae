// The entry point of the page of mistakes, which lists the cards of each detector's worst items.

function mistakesOf(board, detector, number) {
  const weigh = mistakes(board, [detector]);
  const { worst, mistakes: count } = detector;
  const entries = worst.map((index, place) => node("article", {},
    node("p", { class: "notice" }, node("b", {}, `${place + 1}. ${board.items[index].sid}. `), weigh(index).why),
    itemCards(board, index, [detector])));
  return node("section", { id: `detector-${number}` },
    node("h2", {}, detector.name),
    faint(count ? `The worst ${worst.length} of its ${count} mistakes.` : "It has no mistake to show."),
    entries);
}

function showMistakes() {
  const board = { ...arrived.get("page/board.js"), folder: "page", isExcerpt: true };
  for (const item of board.items) [item.before, item.after] = [board.screens[item.before], board.screens[item.after]];
  const links = board.detectors.map(({ name }, number) => node("a", { href: `#detector-${number}` }, name));
  fill(document.querySelector("main"),
    links.length > 1 ? node("nav", { "aria-label": "Detectors" }, links) : null,
    board.detectors.map((detector, number) => mistakesOf(board, detector, number)));
}
