// What a page is still busy with. Each reason to wait is a kind and a name, by which settling.py learns which never end.

const QUIET_MS = 40;
const LONGEST_WAIT_MS = 250;
const NOTICEABLE_TIMER_MS = 150;
const SHORT_TIMER_MS = 600;
const LONG_TIMER_MS = 15000;
const LOADING_NAME = /(?<![a-z]|(?:not|no|lazy|after)[-_])(?:spin(?:ner|ning)?|(?:pre)?load(?:er|ing)|skeleton|shimmer|splash)(?![a-z])/;
const LOADING_TEXT = /^(?:(?:loading|please wait|initiali[sz]ing|l[aä]dt?e?|bitte warten|chargement|cargando|caricamento|carregando|laden|ładowanie|загрузка)(?!\p{L}).{0,30}|.{0,20}(?:wird geladen|加载中|正在加载|载入中|載入中|请稍[候等]|読み込み中|로딩 중).{0,10}|(?:starting|connecting|fetching)\b.{0,30}(?:\.\.\.|…))$/iu;
const { setTimeout: startTimer, clearTimeout: stopTimer, requestIdleCallback: whenIdle } = window;

// A frame's activity counts as that of the page around it.
const activity = window.frameElement?.ownerDocument.defaultView.rswtRecorder?.activity
  ?? { changed: new Set(), fetched: new Set(), timers: new Set(), fired: new Map(), roots: new Set(), databaseWrites: {}, isBlurring: false };

const style = new CSSStyleSheet();
style.replaceSync(`*, ::before, ::after { transition-duration: 0s !important; transition-delay: 0s !important;
  animation-duration: 0s !important; animation-delay: 0s !important; scroll-behavior: auto !important;
  caret-color: transparent !important; -webkit-tap-highlight-color: transparent !important; }`);
document.adoptedStyleSheets = [...document.adoptedStyleSheets, style];

const observer = new MutationObserver((changes) => changes.forEach(({ target }) => activity.changed.add(target)));
function watch(root) {
  observer.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
  activity.roots.add(new WeakRef(root));
  return root;
}
watch(document);
// What a request brought is drawn a little later.
new PerformanceObserver((list) => list.getEntries().forEach(({ name }) => activity.fetched.add(name))).observe({ type: "resource" });
for (const name of ["scroll", "load", "beforeunload"]) addEventListener(name, () => activity.changed.add(document), true);

// A closed shadow root would hide a label or a password field.
const { attachShadow } = Element.prototype;
Element.prototype.attachShadow = function attachOpenShadow(options) {
  return watch(attachShadow.call(this, { ...options, mode: "open" }));
};

// A timer often brings the rest of a page. One that a timer's timer starts is taken to be polling.
const timers = new Map();
const forget = (id) => { activity.timers.delete(timers.get(id)); timers.delete(id); };
let timerDepth = 0;
window.setTimeout = (callback, delay = 0, ...rest) => {
  if (typeof callback !== "function") return startTimer(callback, delay, ...rest);
  const depth = timerDepth + 1;
  const id = startTimer(() => {
    if (timers.has(id) && delay >= NOTICEABLE_TIMER_MS && delay <= SHORT_TIMER_MS) activity.fired.set(timerReason({ callback, delay }), false);
    forget(id);
    timerDepth = depth;
    try { callback.apply(window, rest); } finally { timerDepth = 0; }
  }, delay);
  if (depth <= 2 && delay <= LONG_TIMER_MS) {
    timers.set(id, { callback, delay, page: document });
    activity.timers.add(timers.get(id));
  }
  return id;
};
window.clearTimeout = (id) => { forget(id); stopTimer(id); };
window.clearInterval = window.clearTimeout;
const pendingTimers = () => [...activity.timers].filter(({ page }) => page.defaultView);

/** End the animations that the style does not reach: those that scripts start, and those in shadow roots. */
function endAnimations() {
  for (const reference of activity.roots) {
    const root = reference.deref();
    if (!root) activity.roots.delete(reference);
    for (const animation of root?.getAnimations() ?? []) {
      if (animation.playState !== "running" || !animation.playbackRate || animation.timeline?.duration) continue;
      if (animation.effect.getComputedTiming().endTime < Infinity) animation.finish();
      else Object.assign(animation, { playbackRate: 0, currentTime: 0 });
    }
  }
}

const nameInMarkup = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}.${node.classList?.[0] ?? ""}`.replace(/\d+/g, "");

// A framework may wrap all callbacks alike, so the rough delay is a part of the name.
const timerReason = ({ callback, delay }) => `timer ${Math.round(Math.log2(1 + delay))} ${String(callback).slice(0, 80)}`;

/** Wait briefly for the page to rest. If it does not, give the reasons, apart from the `endless` ones. */
async function rest(endless) {
  const [start, seen] = [performance.now(), new Set()];
  let lastBusy = start;
  while (performance.now() - start < LONGEST_WAIT_MS) {
    // On a busy machine, time can pass while the page's work is still queued.
    await new Promise((done) => startTimer(() => whenIdle(done, { timeout: 100 }), QUIET_MS / 2));
    endAnimations();
    const reasons = [
      ...[...activity.changed].slice(0, 50).map((node) => `change ${ancestry(node).slice(0, 3).map(nameInMarkup)}`),
      ...[...activity.fetched].map((url) => `change by ${url.split("?")[0].replace(/\d+/g, "")}`),
      ...pendingTimers().filter(({ delay }) => delay <= SHORT_TIMER_MS).map(timerReason),
      ...(document.readyState !== "complete" || document.fonts.status === "loading" ? ["request of the page's load"] : []),
    ].filter((reason) => !endless.includes(reason));
    // For each timer that has fired, this keeps whether the page has changed since.
    if (activity.changed.size) activity.fired.forEach((_, timer) => activity.fired.set(timer, true));
    activity.changed.clear();
    activity.fetched.clear();
    reasons.forEach((reason) => seen.add(reason));
    if (reasons.length) lastBusy = performance.now();
    else if (performance.now() - lastBusy >= QUIET_MS) return [];
  }
  return [...seen];
}

function spinsForEver(element, part) {
  const { animationName, animationIterationCount } = getComputedStyle(element, part);
  return animationName !== "none" && animationIterationCount.includes("infinite");
}

/** The kind of sign of loading that an element is, if it is one: a sure `spinner`, a `placeholder`, or mere `motion`. */
function loadingKind(element) {
  if (element.matches("progress:not([value]), [role=progressbar]:not([aria-valuenow])")) return "spinner";
  if (element.matches("[aria-busy=true]")) return "placeholder";
  const text = element.childElementCount ? "" : tidy(element.textContent);
  if (LOADING_TEXT.test(text)) return element.closest("a[href], td, li, pre, code") && !/\.\.\.|…/.test(text) ? null : "spinner";
  const names = `${element.getAttribute("id")} ${element.getAttribute("class")} ${element.localName}`;
  if (!LOADING_NAME.test(names.replace(/(?<=[a-z])(?=[A-Z])/g, "-").toLowerCase())) return !text && spinsForEver(element) ? "motion" : null;
  if (tidy(element.innerText).length > 80) return null;
  const spins = (one) => [null, "::before", "::after"].some((part) => spinsForEver(one, part));
  return [element, ...elementsIn(element)].some(spins) ? "spinner" : "placeholder";
}

/** The element as a sign of loading, if it is one and is in view. */
function loadingSign(element) {
  const kind = loadingKind(element);
  // An overlay may let touches through, and is then found by its parent.
  const holder = kind && ancestry(element).find((one) => getComputedStyle(one).pointerEvents !== "none");
  // A bar along the top is thinner than anything that could be pressed.
  const thickened = ({ x, y, width, height }) => new DOMRect(x, y, width, Math.max(height, 4));
  const box = holder && visibleBox(holder, [...element.getClientRects()].map(thickened));
  return box ? { kind, name: `${nameInMarkup(element)} ${box[0].toFixed(1)}`, box } : null;
}
