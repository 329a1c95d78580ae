// Pictures of items: screens with their actions marked, and what a detector drew.

/** A fork's four items, in the order in which the board lists them. */
const FORK_ITEMS = ["A, then A's outcome", "A, then B's outcome", "B, then A's outcome", "B, then B's outcome"];

/** The captions of the pictures that show what a detector expected, by their artifacts' names. */
const EXPECTATIONS = new Map([
  ["rendering", "The outcome that it predicted"],
  ["expected", "The outcome that it remembered"],
]);

const screens = (...figures) => node("div", { class: "screens" }, figures);
const screensOf = (item, ...figures) => node("div", { class: `screens ${item.before ? item.size : ""}` }, figures);
const sketch = (...lines) => node("div", { class: "sketch" }, lines);
const actionOf = (item) => item.action ?? item.action_type ?? "an action";
const tinted = (isGood, text) => node("span", { class: isGood ? "good" : "bad" }, text);

function figure(caption, ...layers) {
  const made = node("figure", {}, node("div", { class: "frame" }, layers), node("figcaption", {}, caption));
  if (!made.querySelector("img")) return made;
  made.addEventListener("click", ({ target }) => target.matches("img, .enlarge") && enlarge(made));
  made.append(node("button", { class: "enlarge", "aria-label": `Enlarge: ${caption}` }, "Enlarge"));
  return made;
}

/** Show a copy of a figure over the page. In a narrow window a desktop's screen scrolls, and starts at its mark. */
function enlarge(figure) {
  const copy = figure.cloneNode(true);
  copy.querySelector(".enlarge").remove();
  const events = { click: () => dialog.close(), close: () => dialog.remove() };
  const dialog = node("dialog", { "aria-label": "Enlarged screen", ...events },
    node("button", {}, "Close"),
    node("div", { class: figure.closest(".desktop") && "desktop", tabindex: 0 }, copy));
  document.body.append(dialog);
  dialog.showModal();
  copy.querySelector("circle")?.scrollIntoView({ block: "nearest", inline: "center" });
}

/** `shape` is the width and height that it has until it arrives. */
function picture(src, alt, shape, style) {
  if (!src) return sketch("No screenshot");
  const error = ({ target }) => {
    const message = sketch(failure("The picture", () => message.replaceWith(picture(src, alt, shape, style))));
    target.replaceWith(message);
  };
  return node("img", { src, alt, width: shape?.[0], height: shape?.[1], class: style, error });
}

/** The circle is where the finger lands, and the line where it goes. A `letter` tells two actions apart. */
function actionMark(item, letter) {
  if (!item.path) return null;
  const [x1, y1, x2, y2] = item.path.map((share) => `${100 * share}%`);
  // The control's label runs through the circle's open sides, so the letter goes above it or below.
  const [dx, dy] = [item.path[0] < 0.5 ? 8 : -8, item.path[1] < 0.15 ? "1.65em" : "-0.95em"];
  return node("svg", { class: `over action-${letter ?? "A"}`, "aria-hidden": true },
    node("circle", { cx: x1, cy: y1, r: 12, pathLength: 36 }),
    node("line", { x1, y1, x2, y2 }),
    letter && node("text", { x: x1, y: y1, dx, dy, "text-anchor": "middle" }, letter));
}

function itemScreens(item) {
  return screensOf(item,
    figure(`Before: ${actionOf(item)}`, picture(item.before, "The screen before", item.shape), actionMark(item)),
    figure("Outcome", picture(item.after, "The screen after", item.shape)));
}

/** A quartet as one screen with two marked actions, and their two outcomes. `fork` has the indices of its items. */
function forkScreens(board, fork) {
  const [a, b] = [board.items[fork[0]], board.items[fork[3]]];
  const marks = [actionMark(a, "A"), actionMark(b, "B")];
  return screensOf(a,
    figure(`A: ${actionOf(a)}. B: ${actionOf(b)}.`, picture(a.before, "The screen before", a.shape), marks),
    figure("A's outcome", picture(a.after, "The outcome of action A", a.shape)),
    figure("B's outcome", picture(b.after, "The outcome of action B", b.shape)));
}

/** What a detector drew for an item. `images` are pairs of a name and an address, which is null if it has none. */
function drawings(item, images = []) {
  const figures = images.filter(([, src]) => src).map(([name, src]) => {
    const heatMap = (caption, screen) =>
      figure(caption, picture(screen, "The screen", item.shape, "grey"), picture(src, "Heat map", item.shape, "over"));
    if (name === "heat_map") return heatMap("Red where the outcome differs from the prediction", item.after);
    if (name === "heat_map_before") return heatMap("Red where a tap would have led to this outcome", item.before);
    const drawn = figure(EXPECTATIONS.get(name) ?? name, picture(src, name, item.shape));
    if (!EXPECTATIONS.has(name)) return drawn;
    return [drawn, figure("The outcome that it got", picture(item.after, "The outcome to compare", item.shape))];
  });
  return figures.length ? screensOf(item, figures) : null;
}
