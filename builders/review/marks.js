// The actions, drawn in a layer over the screen before, so that a rater can hide them.

const LETTERS = ["A", "B"];
const RING_SHARE = 1 / 11; // of the screen's shorter side: wide enough to leave a button's label readable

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

// Above the point or below it, and always inside the screen. A goes left and B right, so that they never overlap.
function letter(index, [x, y], radius, width) {
  const node = shape("text", {
    x: Math.min(Math.max(x + (index - 0.5) * radius, (index + 0.5) * radius), width - (1.5 - index) * radius),
    y: y > 2.2 * radius ? y - 1.1 * radius : y + 1.8 * radius,
    "font-size": radius,
  });
  node.textContent = LETTERS[index];
  return node;
}

function drawMarks(layer, question) {
  const [width, height] = question.size;
  const radius = Math.min(width, height) * RING_SHARE;
  layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
  layer.replaceChildren();
  for (const [index, item] of question.items.entries()) {
    if (item.path.length === 0) continue;
    const [start, end] = item.path.map(([x, y]) => [x * width, y * height]);
    const isTouch = start[0] === end[0] && start[1] === end[1];
    const mark = shape("g", { class: `action-${index}` });
    mark.append(isTouch ? shape("circle", { cx: start[0], cy: start[1], r: radius }) : arrow(start, end, radius));
    if (question.items.length > 1) mark.append(letter(index, start, radius, width));
    layer.append(mark);
  }
}
