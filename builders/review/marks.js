// The actions, drawn in a layer over the screen before, so that a rater can hide them.

const LETTERS = ["A", "B"];
const CLOSE_UP = [0.44, 0.2]; // its width and height, as shares of the screen's

const isDesktop = ({ size: [width, height] }) => width > height;
// About 16 pixels of a web page at either size, so that it stays off the labels of the rows above and below.
const ringRadius = (question) => Math.min(...question.size) / (isDesktop(question) ? 45 : 24);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function shape(name, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return node;
}

function arrow([x1, y1], [x2, y2], headLength) {
  const back = Math.atan2(y1 - y2, x1 - x2);
  const barb = (turn) => [x2 + headLength * Math.cos(back + turn), y2 + headLength * Math.sin(back + turn)];
  return shape("path", { d: `M${x1},${y1} L${x2},${y2} M${barb(0.5)} L${x2},${y2} L${barb(-0.5)}` });
}

// An arc above the point and one below it. The control's label runs through the gaps at the sides.
function openRing([x, y], radius) {
  const [across, up] = [0.77 * radius, 0.64 * radius];
  const arc = (side) => `M${x - side * across},${y - side * up} a${radius},${radius} 0 0 1 ${2 * side * across},0`;
  return shape("path", { d: `${arc(1)} ${arc(-1)}` });
}

// A letter is above or below its mark, on the far side from the other action, and so covers neither label.
// At the screen's edge, it goes wherever it is furthest from the other action.
function letter(question, index, [x, y]) {
  const [[width, height], radius] = [question.size, ringRadius(question)];
  const [otherX, otherY] = question.items[1 - index].path[0] ?? [x / width, 1];
  const distance = ([left, top]) => Math.hypot(left - otherX * width, top - otherY * height);
  const fits = ([left, top]) => Math.min(left, top, width - left, height - top) >= 0.7 * radius;
  const [column, row, gap] = [clamp(x, radius, width - radius), clamp(y, radius, height - radius), 1.85 * radius];
  const [above, below] = [[column, y - gap], [column, y + gap]];
  const farSide = y <= otherY * height ? above : below;
  const places = [above, below, [x - gap, row], [x + gap, row]].filter(fits);
  const [left, top] = fits(farSide) ? farSide : (places.sort((a, b) => distance(b) - distance(a))[0] ?? [x, y]);
  const node = shape("text", { x: left, y: top + 0.55 * radius, "font-size": 1.5 * radius });
  node.textContent = LETTERS[index];
  return node;
}

function mark(question, index) {
  const [[width, height], radius] = [question.size, ringRadius(question)];
  const [start, end] = question.items[index].path.map(([x, y]) => [x * width, y * height]);
  const group = shape("g", { class: `mark action-${index}` });
  if (!start) return group;
  const isTouch = start[0] === end[0] && start[1] === end[1];
  group.append(isTouch ? openRing(start, radius) : arrow(start, end, radius));
  if (question.items.length > 1) group.append(letter(question, index, start));
  return group;
}

function drawMarks(layer, question) {
  layer.setAttribute("viewBox", `0 0 ${question.size.join(" ")}`);
  layer.replaceChildren(...question.items.map((_, index) => mark(question, index)));
}

// The surroundings of each action at about their recorded size, since a desktop's screen is shown at half of that.
function closeUps(question) {
  const [width, height] = question.size;
  return question.items.flatMap(({ path: [point] }, index) => {
    if (!point || !isDesktop(question)) return [];
    const [left, top] = CLOSE_UP.map((share, axis) => clamp(point[axis] - share / 2, 0, 1 - share));
    const viewBox = [left * width, top * height, CLOSE_UP[0] * width, CLOSE_UP[1] * height].join(" ");
    const closeUp = shape("svg", { viewBox, class: `action-${index}` });
    closeUp.append(shape("image", { href: question.before, width, height }), mark(question, index));
    return [closeUp];
  });
}
