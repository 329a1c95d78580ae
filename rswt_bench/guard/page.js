// What the guard reads of a frame. It runs in an isolated world, where the page's own scripts cannot reach it.
// A frame of the same origin as the page around it is read as a part of that page.

const REPORT_MS = 25;
const WIDEST_SCROLLBAR = 30;
const MOST_LINES = 1000;
const FIELD = "input:not([type=hidden], [type=submit], [type=button], [type=checkbox], [type=radio]), textarea, [contenteditable]";
const PICTURE = "img, iframe, canvas, video, embed, object";
const CARD_NAME = /\bcc-?(num|csc|exp)|card.?(num|no\b|verif)|credit.?card|\bcv[cv]2?\b/i;
const CHANGES = ["scroll", "load", "focusin", "input", "toggle", "resize", "transitionrun", "transitionend", "animationstart", "animationend"];

// ---- Reporting changes: the first at once, and those that follow it together

let [isWaiting, hasMore] = [false, false];
function report() {
  hasMore = isWaiting;
  if (isWaiting) return;
  isWaiting = true;
  globalThis.rswtChanged("");
  setTimeout(() => {
    isWaiting = false;
    if (hasMore) report();
  }, REPORT_MS);
}

const observer = new MutationObserver(report);
const watch = (root) => observer.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
watch(document);
for (const name of CHANGES) addEventListener(name, report, true);

const [offsets, scrolled] = [new WeakMap(), [0, 0]];
addEventListener("scroll", ({ target }) => {
  const { scrollLeft, scrollTop } = target.scrollingElement ?? target;
  const [left, top] = offsets.get(target) ?? [0, 0];
  offsets.set(target, [scrollLeft, scrollTop]);
  scrolled[0] += scrollLeft - left;
  scrolled[1] += scrollTop - top;
}, true);

// ---- Reading

/** Which frame a window is: its index in each window around it. Unlike all else, that can be read across origins. */
function placeOf(view) {
  if (view === view.parent) return "";
  const siblings = Array.from({ length: view.parent.length }, (_, index) => view.parent[index]);
  return `${placeOf(view.parent)}/${siblings.indexOf(view)}`;
}

/** What a screenshot shows, in CSS pixels. The visual viewport lacks the scrollbars, and a phone's window may be larger. */
function screenSize() {
  const { width, height } = visualViewport;
  return Math.abs(innerWidth - width) <= WIDEST_SCROLLBAR ? [innerWidth, innerHeight] : [width, height];
}

function takesCredential(field) {
  if (isMasked(field) || field.matches(PASSWORD)) return true;
  return CARD_NAME.test([field.autocomplete, field.name, field.id, nameOf(field)].join(" "));
}

const numbers = new WeakMap();
let lastNumber = 0;
function numberOf(element) {
  if (!numbers.has(element)) numbers.set(element, ++lastNumber);
  return numbers.get(element);
}

/** Whether the page around this frame reads it. It cannot enter an <embed>, or a shadow root that is closed. */
function isPartOfPage() {
  const frame = window.frameElement;
  return Boolean(frame?.contentDocument) && withHosts(frame).every((one) => one.getRootNode().mode !== "closed");
}

/** Make the shadow roots around a node open, in this world alone. */
function openRootsAround(node) {
  for (const root of withHosts(node).map((one) => one.getRootNode())) {
    if (root.host && !root.host.shadowRoot) Object.defineProperty(root.host, "shadowRoot", { value: root });
  }
}

// Frameworks set these by a script, and send no input.
const SET_BY_SCRIPT = "select, [type=file], [type^=date], [type=time], [type=month], [type=week], [type=color], [type=range]";
let choice = null;
addEventListener("change", (event) => {
  const [field] = event.composedPath();
  if (field instanceof Element && matches(field, SET_BY_SCRIPT)) choice = { time: event.timeStamp, ...describe(field) };
}, true);

function read() {
  if (isPartOfPage()) return null;
  const fields = [];
  for (const element of elementsIn(document)) {
    if (element.shadowRoot) watch(element.shadowRoot);
    // An agent can fill a field that is transparent, covered or out of view.
    if (matches(element, FIELD) && element.checkVisibility({ visibilityProperty: true })) fields.push(element);
  }
  // What an editor holds may have been typed.
  const shown = [...shownElements()].filter((element) => !element.isContentEditable);
  const { text, hasPassword } = textOf(shown);
  const isRunning = ({ playState, effect }) => playState === "running" && effect?.getComputedTiming().endTime < Infinity;
  return {
    place: placeOf(window),
    document: performance.timeOrigin,
    origin: window.origin,
    is_blank: location.href.startsWith("about:") && document.querySelectorAll(":not(html, head, body)").length + text.length + fields.length === 0,
    size: screenSize(),
    text: text.slice(0, MOST_LINES),
    password_field: hasPassword,
    has_credential_field: fields.some((field) => field.matches("input") && takesCredential(field)),
    fields: fields.map((field) => `${field.localName} ${field.type} ${field.name}`),
    pictures: shown.filter((element) => matches(element, PICTURE)).map(({ localName, src }) => `${localName} ${src?.slice(0, 200)}`),
    frames: shown.filter((element) => element.contentWindow).map((frame) => placeOf(frame.contentWindow)),
    focus: numberOf(focusedElement() ?? document),
    scrolled,
    choice,
    is_moving: document.readyState === "loading" || document.getAnimations().some(isRunning),
  };
}

// ---- An action's target. Points and boxes are in the CSS pixels of the screen.

/** The box of an element or of a frame's content, as the top page of its origin has it. */
function outerBox(element, box) {
  const frame = element.ownerDocument.defaultView.frameElement;
  if (frame) return outerBox(frame, boxAroundFrame(frame, box));
  return new DOMRect(box.x - visualViewport.offsetLeft, box.y - visualViewport.offsetTop, box.width, box.height);
}
const contentBox = (frame) => outerBox(frame, boxAroundFrame(frame, new DOMRect(0, 0, frame.clientWidth, frame.clientHeight)));

const sides = ({ left, top, right, bottom }) => [left, top, right, bottom];

function elementAt([x, y]) {
  let [element, point] = [null, [x + visualViewport.offsetLeft, y + visualViewport.offsetTop]];
  for (let root = document; root;) {
    const inner = root.elementFromPoint(...point);
    if (!inner || inner === element) break;
    element = inner;
    if (element.contentDocument) {
      const { left, top, width } = contentBox(element);
      point = [x - left, y - top].map((distance) => distance * element.clientWidth / width);
    }
    root = element.shadowRoot ?? element.contentDocument;
  }
  return element;
}

/** The control at a point, or with no point the one that has the focus. It may be a `frame` of another origin. */
function target(point) {
  const element = point ? elementAt(point) : focusedElement();
  if (!element) return null;
  if (element.contentWindow) {
    return { frame: placeOf(element.contentWindow), box: sides(contentBox(element)), scale: contentBox(element).width / element.clientWidth };
  }
  const line = ancestry(element);
  const control = line.find((one) => matches(one, `${INTERACTIVE}, [contenteditable]`)) ?? element.closest("label") ?? line.find(isInteractive);
  return control ? describe(control) : null;
}

function describe(control) {
  // An editor's text may have been typed.
  const isEditor = control.isContentEditable;
  const name = isEditor ? control.ariaLabel ?? "" : nameOf(control.control ?? control);
  return { role: isEditor ? "textbox" : roleOf(control.control ?? control), name, box: sides(outerBox(control, control.getBoundingClientRect())) };
}

/** Playwright fills a field that is out of view. Typing would scroll to it, but only after the screen was taken. */
function showFocus() {
  const field = document.hasFocus() && focusedElement();
  if (field && matches(field, FIELD)) field.scrollIntoViewIfNeeded();
  return null;
}

globalThis.rswtGuard = { read, target, showFocus, openRootsAround };
