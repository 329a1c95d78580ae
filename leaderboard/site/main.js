"use strict";

function sectionsOf(board, folder) {
  const files = node("div", { class: "files" }, board.files.map((name) => node("a", { href: `${folder}/${name}`, download: name }, name)));
  const measured = (...sections) => (board.sheet ? sections.map(([id, title, make]) => [id, title, make(board, folder)]) : []);
  return [
    ["example", null, example(board)],
    ...measured(["ranking", "Ranking", () => sheetTable(board.sheet)]),
    ...(board.quoted ? [["quoted", "Quoted from the paper", sheetTable(board.quoted)]] : []),
    ...measured(
      ["wins", "Who beats whom", whoBeatsWhom],
      ["costs", "Latency and cost", tradeOffs],
      ["curves", "Curves", curves],
      ["slices", "Slices", sliceTables],
      ["items", "Items", explorer]),
    ["files", "Downloads", files],
  ];
}

async function showBoard(number, isStillWanted) {
  const folder = `boards/${number}`;
  const board = await load(`${folder}/board.js`);
  if (!isStillWanted()) return;
  const sections = sectionsOf(board, folder);
  document.querySelector("main").replaceChildren(
    ...sections.map(([id, title, content]) => node("section", { id }, title && node("h2", {}, title), content)));
  document.querySelector("nav").replaceChildren(
    ...sections.filter(([, title]) => title).map(([id, title]) => node("a", { href: `#${id}` }, title)));
}

load("boards/index.js").then(async ({ names, limits }) => {
  const show = (number) => showBoard(number, () => boards.chosen() === number);
  const asked = Math.max(0, names.indexOf(new URLSearchParams(location.search).get("board")));
  const boards = choice("Board", names, () => {
    history.replaceState(null, "", `?${new URLSearchParams({ board: names[boards.chosen()] })}`);
    show(boards.chosen());
  }, asked);
  if (names.length > 1) document.getElementById("boards").append(boards);
  document.querySelector("footer").append(`Every measured figure is recomputed from per-item scores. ${limits}`);
  await show(asked);
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
});
