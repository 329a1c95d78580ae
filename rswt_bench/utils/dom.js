// The page as it is drawn, for the recorder and the guard: first its tree, through slots, shadow roots and frames of the
// same origin, and then its controls and its text.

const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();

// In a form, a field of that name would hide the method.
const matches = (element, selector) => Element.prototype.matches.call(element, selector);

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
    const opacityProperty = !matches(element, "input, select, textarea");
    if (element.checkVisibility({ visibilityProperty: true, opacityProperty })) yield element;
  }
}

// ---- Controls and text

const INTERACTIVE = "a[href], button, input, select, textarea, summary, [onclick], [role=button], [role=link], [role=tab], "
  + "[role=menuitem], [role=option], [role=checkbox], [role=switch]";
// A "show password" button turns the field into a text field.
const PASSWORD = "input:is([type=password], [autocomplete$=password], [name*=password i], [name=pwd]):not([type=hidden])";
const TEXT_TYPES = ["text", "search", "email", "url", "tel", "number", "textarea"];
const LONGEST_TEXT = 20000;

function drawnText(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  if (!node.matches || node.matches("style, script, textarea")) return "";
  return childrenOf(node).map(drawnText).join("");
}

const isButtonInput = (element) => element.matches("input[type=submit], input[type=button], input[type=reset]");

/** An element's accessible name, by the usual order of its sources. A field's value is never part of it. */
function nameOf(element) {
  const labelledBy = (element.getAttribute("aria-labelledby") ?? "").split(" ").map((id) => element.getRootNode().getElementById(id)?.innerText);
  const { host } = element.getRootNode();
  const sources = [
    labelledBy.join(" "),
    element.getAttribute("aria-label"),
    element.labels?.[0]?.innerText,
    isButtonInput(element) ? element.value : null,
    element.matches("select") ? element.selectedOptions[0]?.label : null,
    element.shadowRoot || element.querySelector("slot") ? drawnText(element) : null,
    element.matches("textarea") ? null : element.innerText,
    element.querySelector("[aria-label]")?.getAttribute("aria-label"),
    element.querySelector("img[alt]")?.alt,
    element.title,
    element.placeholder,
    element.matches("textarea") ? null : element.textContent,
    ...["aria-label", "label", "title"].map((name) => host?.getAttribute(name)),
  ];
  return (sources.map(tidy).find(Boolean) ?? "").slice(0, LONGEST_TEXT);
}

function roleOf(element) {
  if (element.matches("input, textarea") && !isButtonInput(element)) {
    return TEXT_TYPES.includes(element.type) ? "textbox" : element.type;
  }
  if (element.matches("select")) return "combobox";
  return element.getAttribute("role") ?? (element.matches("a[href]") ? "link" : "button");
}

function isInteractive(element) {
  if (matches(element, INTERACTIVE)) return !element.disabled && element.ariaDisabled !== "true";
  const isPointer = (node) => node && getComputedStyle(node).cursor === "pointer";
  const holdsControl = (root) => root?.querySelector("a[href], button");
  return isPointer(element) && !isPointer(parentOf(element)) && !holdsControl(element) && !holdsControl(element.shadowRoot);
}

const isMasked = (field) => field.matches("input") && (field.type === "password" || getComputedStyle(field).webkitTextSecurity !== "none");
const controlBox = (element) => isInteractive(element) && visibleBox(element, element.getClientRects());

/** The lines of text that these elements show, the box of each piece of it, and whether a password field shows. */
function textOf(elements) {
  const [lines, lineBoxes, range] = [new Map(), [], document.createRange()];
  let hasPassword = false;
  const addText = (block, text) => lines.set(block, `${lines.get(block) ?? ""} ${text}`);
  for (const element of elements) {
    const isField = matches(element, "input, select, textarea");
    if (isField && controlBox(element)) {
      hasPassword ||= isMasked(element) || (element.type === "text" && element.matches(PASSWORD));
      const showsName = isButtonInput(element) || element.matches("select");
      addText(element, showsName ? nameOf(element) : (!element.value && element.placeholder) || "");
    }
    for (const node of isField ? [] : element.childNodes) {
      if (node.nodeType !== Node.TEXT_NODE || !node.data.trim()) continue;
      range.selectNodeContents(node);
      // A label may let touches through to what lies under it, and is then found by its parent.
      const holder = getComputedStyle(element).pointerEvents === "none" ? parentOf(element) : element;
      const box = holder && visibleBox(holder, range.getClientRects());
      if (!box) continue;
      addText(element, node.data);
      lineBoxes.push(box);
    }
  }
  return { text: [...lines.values()].map((line) => tidy(line).slice(0, LONGEST_TEXT)).filter(Boolean), lineBoxes, hasPassword };
}
