// Acting on a page and undoing it: one tab, select boxes, scrolling, the focus, the history and stored values.

// ---- Staying in one tab

window.open = (url) => { if (url) location.assign(url); return null; };
for (const name of ["click", "submit"]) {
  addEventListener(name, (event) => {
    const opener = event.composedPath().find((node) => node.matches?.("a[href], form"));
    if (opener && (opener.target === "_blank" || document.querySelector("base[target]"))) opener.target = "_self";
  }, true);
}

// A second guard against prefetching, for a Chromium that does not know the recorder's flag.
new MutationObserver(() => {
  for (const rules of document.querySelectorAll("script[type=speculationrules i]")) rules.remove();
}).observe(document, { subtree: true, childList: true });

// ---- A <select> box's list. The browser draws its own outside the page, where no screenshot shows it.

function showOptions(select) {
  const list = document.createElement("dialog");
  list.style.cssText = "display: block; margin: auto; width: 80%; max-height: 80%; overflow: auto; padding: 6px 0; border: 0; border-radius: 8px; background: #fff";
  for (const option of [...select.options].filter((one) => !one.disabled && !one.hidden && one.label.trim())) {
    const row = Object.assign(document.createElement("div"), { textContent: option.label, role: "option" });
    row.style.cssText = `padding: 12px 20px; color: #111; font: ${option.selected ? 700 : 400} 16px sans-serif; text-align: left`;
    row.addEventListener("click", () => {
      list.remove();
      option.selected = true;
      for (const name of ["input", "change"]) select.dispatchEvent(new Event(name, { bubbles: true }));
    });
    list.append(row);
  }
  document.body.append(list);
  list.showModal();
  list.style.outline = "none";
}
for (const name of ["mousedown", "click"]) {
  addEventListener(name, (event) => {
    const [select] = event.composedPath();
    if (!(select instanceof HTMLSelectElement) || select.multiple || select.size > 1 || select.disabled) return;
    event.preventDefault();
    if (name === "click") showOptions(select);
  }, true);
}

// ---- Scrolling

const SMALLEST_PANE = 0.25;
const scrolled = new Set();

/** The share of the screen in which an element is seen. */
function shareOf(element) {
  const { scrollingElement, defaultView: { frameElement: frame } } = element.ownerDocument;
  if (frame && element === scrollingElement) return shareOf(frame);
  const [left, top, right, bottom] = visibleBox(element, element.getClientRects()) ?? [0, 0, 0, 0];
  return (right - left) * (bottom - top);
}

/** What has more below: a scroller in the middle of the screen, or else the largest pane, or else the page. */
function scroller(shown = [...shownElements()]) {
  const page = document.scrollingElement;
  const hasMore = (element) => element.scrollHeight - element.scrollTop - element.clientHeight > 60;
  const isPane = (element) => element !== page && hasMore(element)
    && (element === element.ownerDocument.scrollingElement || /auto|scroll/.test(getComputedStyle(element).overflowY));
  const middle = ancestry(document.elementFromPoint(innerWidth / 2, innerHeight / 2));
  // What lies under a fixed overlay is not what a swipe would scroll.
  const overlay = middle.find((element) => getComputedStyle(element).position === "fixed");
  const panes = shown.filter((element) => isPane(element) && shareOf(element) >= SMALLEST_PANE);
  return middle.slice(0, overlay && middle.indexOf(overlay) + 1).find(isPane)
    ?? panes.sort((one, other) => shareOf(other) - shareOf(one))[0]
    ?? (!overlay && page && hasMore(page) ? page : null);
}

function scroll() {
  const element = scroller();
  scrolled.add(element);
  element?.scrollBy(0, 0.6 * visualViewport.height);
}

function scrollBack() {
  for (const element of [...scrolled, document.scrollingElement]) element?.scrollTo(0, 0);
  scrolled.clear();
}

// ---- The focus. Its ring would tell how a screen was reached, so it is taken off between actions, unknown to the page.

let hiddenFocus = null;
for (const name of ["blur", "focusout", "focus", "focusin"]) {
  addEventListener(name, (event) => activity.isBlurring && event.stopImmediatePropagation(), true);
}

function unnoticed(change) {
  activity.isBlurring = true;
  try { change(); } finally { activity.isBlurring = false; }
}

function isFocusFilled() {
  const focus = focusedElement();
  return Boolean(focus && (focus.matches("input, textarea") || focus.isContentEditable) && isFilled(focus));
}

function hideFocus() {
  const focus = focusedElement();
  // Leaving a field in which something was typed may send it.
  if (!focus || focus.matches("body") || (isFocusFilled() && roleOf(focus) === "textbox") || focus.isContentEditable) return;
  const { body } = focus.ownerDocument;
  const text = body?.innerText;
  unnoticed(() => focus.blur());
  hiddenFocus = focus;
  // Some menus are open only while they hold the focus.
  if (body?.innerText !== text) restoreFocus();
}

function restoreFocus() {
  if (focusedElement()?.matches("body")) unnoticed(() => hiddenFocus?.focus({ preventScroll: true }));
  hiddenFocus = null;
}

// ---- Going to an address of a single-page app without loading it

function visit(path) {
  const [url, here] = [new URL(path, location.href).href, location.href];
  focusedElement()?.blur();
  scrollBack();
  if (url === here) return;
  const entry = window.navigation?.entries?.().findLast((one) => one.sameDocument && one.url === url);
  if (entry) {
    history.go(entry.index - navigation.currentEntry.index);
    return;
  }
  // A router hears only of a move through the history, so the address is put there first, behind the router's back.
  for (const address of [url, here]) History.prototype.pushState.call(history, null, "", address);
  history.back();
}

// ---- Stored values

for (const name of ["add", "put", "delete", "clear"]) {
  const write = IDBObjectStore.prototype[name];
  IDBObjectStore.prototype[name] = function countedWrite(...values) {
    activity.databaseWrites[this.name] = (activity.databaseWrites[this.name] ?? 0) + 1;
    return write.apply(this, values);
  };
}

/** A number for each stored value, which changes when the value does. */
function storedValues() {
  const checksum = (text) => {
    let sum = 0;
    for (let place = 0; place < text.length; place++) sum = (31 * sum + text.charCodeAt(place)) | 0;
    return sum;
  };
  const entries = (kind) => Object.entries(window[kind]).map(([name, value]) => [`${kind} ${name}`, checksum(value)]);
  return { ...Object.fromEntries(["localStorage", "sessionStorage"].flatMap(entries)), ...activity.databaseWrites };
}

/** Leave only these entries, whatever the page stores as it closes. Returns whether there is a database as well. */
async function resetStorage(entries) {
  const reset = () => {
    sessionStorage.clear();
    localStorage.clear();
    for (const [name, value] of Object.entries(entries)) localStorage.setItem(name, value);
  };
  reset();
  for (const name of ["pagehide", "visibilitychange", "unload"]) addEventListener(name, reset);
  scrollBack();
  return (await indexedDB.databases()).length > 0;
}

/** Get ready for an action, and give the screen's size. */
function prepare() {
  restoreFocus();
  activity.fired.clear();
  return [visualViewport.width, visualViewport.height];
}

const offered = { activity, rest, read, prepare, scroll, isFocusFilled, visit, resetStorage };
Object.defineProperty(window, "rswtRecorder", { value: offered });
