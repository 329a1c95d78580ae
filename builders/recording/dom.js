// The page as it is drawn: one tree, through slots, shadow roots and frames of the same origin.

const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();

const parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host ?? node.parentNode?.defaultView?.frameElement;
const ancestry = (node) => (node ? [node, ...ancestry(parentOf(node))] : []);

function childrenOf(node) {
  if (node.contentDocument?.body) return [node.contentDocument.body];
  const assigned = node.assignedNodes?.() ?? [];
  return [...(assigned.length ? assigned : (node.shadowRoot ?? node).childNodes)];
}

/** The element, and the web components that it is a part of, from the inside out. */
const withHosts = (element) => (element ? [element, ...withHosts(element.getRootNode().host)] : []);

function* elementsIn(root) {
  for (const element of root.querySelectorAll("*")) {
    yield element;
    const inner = element.shadowRoot ?? element.contentDocument;
    if (inner) yield* elementsIn(inner);
  }
}

function focusedElement(root = document) {
  const inner = root.activeElement?.shadowRoot ?? root.activeElement?.contentDocument;
  return (inner && focusedElement(inner)) ?? root.activeElement;
}

function isHit(element, x, y) {
  const hit = element.getRootNode().elementFromPoint(x, y);
  // Over bare text in a slot, the hit is the component that was given the text.
  return ancestry(hit).includes(element) || (withHosts(element).includes(hit) && Boolean(element.querySelector("slot")));
}

/** The part of the first of these boxes that is on the screen and not covered, if there is one. */
function visibleBox(element, boxes) {
  const { visualViewport: { width, height, offsetLeft, offsetTop }, frameElement: frame } = element.ownerDocument.defaultView;
  for (const box of boxes) {
    const [left, top] = [Math.max(box.left - offsetLeft, 0), Math.max(box.top - offsetTop, 0)];
    const [right, bottom] = [Math.min(box.right - offsetLeft, width), Math.min(box.bottom - offsetTop, height)];
    if (right - left < 4 || bottom - top < Math.max(4, Math.min(box.height / 2, 20))) continue;
    if (!isHit(element, offsetLeft + (left + right) / 2, offsetTop + (top + bottom) / 2)) continue;
    if (!frame) return [left / width, top / height, right / width, bottom / height];
    return visibleBox(frame, [boxAroundFrame(frame, new DOMRect(left, top, right - left, bottom - top))]);
  }
  return null;
}

/** A box within a frame, in the pixels of the page that holds the frame. A preview's frame is often scaled down. */
function boxAroundFrame(frame, box) {
  const [outer, { paddingLeft, paddingTop }] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
  const scale = outer.width / frame.offsetWidth;
  const [left, top] = [box.left + frame.clientLeft + parseFloat(paddingLeft), box.top + frame.clientTop + parseFloat(paddingTop)];
  return new DOMRect(outer.left + scale * left, outer.top + scale * top, scale * box.width, scale * box.height);
}

/** The elements that are drawn within the height of their page or frame. */
function* shownElements() {
  let count = 0;
  for (const element of elementsIn(document)) {
    if (++count > 20000) return;
    const { top, bottom, height } = element.getBoundingClientRect();
    const view = element.ownerDocument.defaultView;
    if (!height || bottom < 0 || top > view.innerHeight) continue;
    // A transparent <select> over a picture of a button is a common way to style one.
    const opacityProperty = !element.matches("input, select, textarea");
    if (element.checkVisibility({ visibilityProperty: true, opacityProperty })) yield element;
  }
}
