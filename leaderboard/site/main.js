"use strict";
// The entry point: it loads the list of boards, and fills the page with the chosen one.

/** A board's sections, each as its id, title and content. A board may have only the paper's quoted table. */
function sectionsOf(board, folder) {
  const sections = [["example", null, example(board)]];
  if (board.table) sections.push(["ranking", "Ranking", sortableTable(board.table)]);
  if (board.quoted) sections.push(["quoted", "Quoted from the paper", sortableTable(board.quoted)]);
  if (board.table) {
    sections.push(
      ["wins", "Who beats whom", whoBeatsWhom(board)],
      ["costs", "Latency and cost", tradeOffs(board)],
      ["curves", "Curves", curves(board)],
      ["slices", "Slices", sliceTables(board)],
      ["items", "Items", explorer(board, folder)]);
  }
  const links = board.files.map((name) => node("a", { href: `${folder}/${name}`, download: name }, name));
  return [...sections, ["files", "Downloads", node("div", { class: "files" }, links)]];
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

load("boards/index.js").then(async ({ names }) => {
  const show = (number) => showBoard(number, () => boards.chosen() === number);
  const asked = Math.max(0, names.indexOf(new URLSearchParams(location.search).get("board")));
  const boards = choice("Board", names, () => {
    history.replaceState(null, "", `?${new URLSearchParams({ board: names[boards.chosen()] })}`);
    show(boards.chosen());
  }, asked);
  if (names.length > 1) document.getElementById("boards").append(boards);
  await show(asked);
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
});
