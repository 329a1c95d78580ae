// The entry point: it fills the page with the board that the address names.

const main = document.querySelector("main");
const menu = document.getElementById("board");
let shownSlug = null;

const badge = (text) => node("span", { class: "badge" }, text);

/** The caveats that every heading of the board carries. */
function badgesOf(board) {
  if (!board.table) return [badge("Quoted")];
  const caveats = { Synthetic: board.synthetic, Trial: board.trial, "Self-reported": board.selfReported };
  return Object.keys(caveats).filter((caveat) => caveats[caveat]).map(badge);
}

function summary(board) {
  const { headlines, measure, data, terms } = board.summary;
  return node("section", { id: "summary", class: "card" },
    headlines.map(([leader, significance]) => [node("h2", {}, badgesOf(board), leader), node("p", {}, significance)]),
    node("p", {}, `${measure} ${data}`),
    glossary(Object.entries(terms)));
}

function downloads(board) {
  // From disk, a browser opens the file and does not save it.
  const target = location.protocol === "file:" ? "_blank" : null;
  const lines = Object.entries(board.files).map(([name, description]) =>
    node("li", {}, node("a", { href: `${board.folder}/${name}`, download: name, target }, description)));
  return node("ul", { class: "files" }, lines);
}

/** A board's sections, each as its id, title and content. A board may have only the paper's quoted table. */
function sectionsOf(board) {
  return [
    board.table && ["ranking", "Ranking", ranking(board)],
    board.quoted && ["quoted", "The paper's table", quotedRanking(board)],
    ["example", "The task", example(board)],
    board.table && ["wins", "Who beats whom", whoBeatsWhom(board)],
    board.table && ["costs", "Latency and cost", tradeOffs(board)],
    board.table && ["curves", "Curves", curves(board)],
    board.table && ["slices", "Slices", sliceTables(board)],
    board.table && ["items", "Items", explorer(board)],
    ["files", "Downloads", downloads(board)],
  ].filter(Boolean);
}

function boardPage(board) {
  const sections = sectionsOf(board);
  const heading = (id, title) => node("h2", {}, id === "quoted" ? badge("Quoted") : badgesOf(board), title);
  return [
    summary(board),
    node("nav", { "aria-label": "Sections" }, sections.map(([id, title]) => node("a", { href: `#${id}` }, title))),
    sections.map(([id, title, content]) => node("section", { id, tabindex: -1 }, heading(id, title), content)),
  ];
}

async function showBoard(slug) {
  [shownSlug, watchers, menu.value] = [slug, [], slug];
  const option = menu.selectedOptions[0];
  if (!option) {
    const message = `This site has no board “${slug}”. Choose one above.`;
    return fill(main, node("p", { class: "problem", role: "alert" }, message));
  }
  document.title = `${option.text} · RSWT-BENCH leaderboard`;
  const { folder } = option.dataset;
  const waiting = faint("Loading…");
  fill(main, waiting);
  const board = await load(`${folder}/board.js`).catch(() => null);
  // The reader has chosen another board meanwhile.
  if (!waiting.isConnected) return;
  if (!board) return fill(main, failure(`The board “${option.text}”`, () => showBoard(slug)));
  fill(main, boardPage({ ...board, folder }));
  jumpTo(location.hash.slice(1));
  const [address, place] = [location.href, scrollY];
  // Detectors' output arrives later, and moves the sections below it. A reader who has moved on is left there.
  await Promise.allSettled(loads.values());
  if (location.href === address && scrollY === place) jumpTo(location.hash.slice(1));
}

function followAddress() {
  const slug = parameter("board") ?? menu.options[0].value;
  if (slug === shownSlug) watchers.forEach((watcher) => watcher());
  else showBoard(slug);
}

menu.addEventListener("change", () => go(`?${new URLSearchParams({ board: menu.value })}`));
addEventListener("popstate", followAddress);
followAddress();
