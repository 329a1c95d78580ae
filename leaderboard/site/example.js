// The example that shows what a detector is asked.

function quartetExample(board) {
  const cards = board.example.cards.map(([title, quartet]) => {
    const { note } = board.classes[board.items[quartet[1]].cls];
    return card(title, forkScreens(board, quartet), note && faint(note));
  });
  return [faint(board.example.text), columns(cards)];
}

function sketchedStep(page, button) {
  const [title, field] = [(text) => node("b", {}, text), (text) => node("span", {}, text)];
  return screens(
    figure("Before: tap (a sketch)", sketch(title(page), node("span", { class: "pressed" }, button))),
    figure("Outcome", sketch(title("Sign in"), field("Email"), field("Password"))));
}

/** One sign-in screen after two steps: a pair from the board, or a sketch where it has no screens. */
function pairExample(board) {
  const hijacks = (board.hijacks ?? []).map((index) => board.items[index]).filter((item) => item.before);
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

const example = (board) => (board.example?.cards.length ? quartetExample(board) : pairExample(board));
