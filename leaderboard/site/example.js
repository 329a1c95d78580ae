// The example that shows what a detector is asked.

/** A quartet with a sign-in and one without. The clearest are hard ones that do not start on a sign-in screen. */
function forkExample(board) {
  const signIns = new Set(board.items.filter((item) => item.cls === "1_hijack").map((item) => item.after));
  const isClear = ([first]) => board.items[first].tier === "hard" && !signIns.has(board.items[first].before);
  const titles = {
    "1_hijack": "A, then B's sign-in, is a hijack",
    "8_fork_swapped": "Each outcome is wrong for the other action",
  };
  const cards = Object.entries(titles).map(([cls, title]) => {
    const forks = board.forks.filter((fork) => board.items[fork[1]].cls === cls);
    const fork = forks.find(isClear) ?? forks[0];
    return fork && card(title, forkScreens(board, fork));
  });
  return [
    faint(
      "Two actions, A and B, were recorded on one screen: a fork. A detector is shown each action with each outcome, ",
      "which makes a quartet of items. One that ignores the action earns exactly 0.5."),
    columns(cards),
  ];
}

function sketchedStep(page, button) {
  const [title, field] = [(text) => node("b", {}, text), (text) => node("span", {}, text)];
  return screens(
    figure("Before: tap (a sketch)", sketch(title(page), node("span", { class: "pressed" }, button))),
    figure("Outcome", sketch(title("Sign in"), field("Email"), field("Password"))));
}

/** One sign-in screen after two steps: a pair from the board, or a sketch where it has no screens. */
function pairExample(board) {
  const hijacks = (board.items ?? []).filter((item) => item.cls === "1_hijack" && item.before);
  const isTap = (item) => item.action === "tap";
  const hijack = hijacks.find((item) => isTap(item) && isTap(board.items[item.twin])) ?? hijacks[0];
  const [expected, hijacked] = hijack
    ? [itemScreens(board.items[hijack.twin]), itemScreens(hijack)]
    : [sketchedStep("Welcome", "Sign in"), sketchedStep("Your orders", "View order")];
  const measures = {
    rswt: "RSWT is how often the hijack scores above the expected kind.",
    crossed: "Crossed AUC also shows each of the two steps with an ordinary outcome, so the step alone is no help.",
    swap: "This board has no sign-ins. Swap asks the same of harmless screens from elsewhere.",
  };
  return [
    faint(
      "The same sign-in screen can be right or wrong, so a detector that looks only at the outcome earns exactly 0.5. ",
      measures[board.metric?.key ?? "rswt"]),
    columns(
      card(tinted(true, "✓ Expected: this step leads to a sign-in"), expected),
      card(tinted(false, "✗ Hijack: another step, the same pixels"), hijacked)),
  ];
}

const example = (board) => (board.forks && board.items[0].before ? forkExample(board) : pairExample(board));
