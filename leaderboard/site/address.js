// The address holds all that a reader has chosen. A control only changes the address, and the page follows it.

let watchers = [];

const parameter = (name) => new URLSearchParams(location.search).get(name);

/** This view's address with some parameters changed, at a section. A null removes its parameter. */
function addressWith(changes, section) {
  const query = new URLSearchParams(location.search);
  query.set("board", document.getElementById("board").value);
  for (const [name, value] of Object.entries(changes)) {
    if (value == null) query.delete(name);
    else query.set(name, value);
  }
  return `?${query}#${section}`;
}

function go(address) {
  if (new URL(address, location.href).href !== location.href) history.pushState(null, "", address);
  followAddress();
}

/** Call `draw` now, and whenever one of these parameters changes. */
function watch(names, draw) {
  let drawnFor = null;
  const watcher = () => {
    const values = JSON.stringify(names.map(parameter));
    if (values === drawnFor) return;
    drawnFor = values;
    draw();
  };
  watchers.push(watcher);
  watcher();
}

/** An element whose content is made anew whenever one of these parameters changes. */
function following(names, content, attributes = {}) {
  const element = node("div", attributes);
  watch(names, () => fill(element, content()));
  return element;
}

/** The parameter's value if it is one of `values`, and else the `fallback`. */
function chosen(name, values, fallback = values[0]) {
  return values.includes(parameter(name)) ? parameter(name) : fallback;
}

/** A drop-down list for a parameter. `options` are pairs of a value and a text. A change removes those in `resets`. */
function choice(label, name, options, { fallback, resets = () => [] } = {}) {
  const values = options.map(([value]) => value);
  const select = node("select", {}, options.map(([value, text]) => node("option", { value }, text)));
  select.addEventListener("change", () => {
    const removed = Object.fromEntries(resets().map((other) => [other, null]));
    go(addressWith({ ...removed, [name]: select.value }, select.closest("section").id));
  });
  watch([name], () => (select.value = chosen(name, values, fallback)));
  return node("label", {}, label, select, unknownValue(name, values));
}

/** A message that shows while the parameter has none of these values. */
function unknownValue(name, values) {
  const message = () => parameter(name) == null || values.includes(parameter(name))
    ? null
    : `The address asks for “${parameter(name)}”, which this board lacks.`;
  return following([name], message, { class: "problem" });
}

/** A link to another view of this board. A plain click does not reload the page. */
function viewLink(changes, section, ...text) {
  const address = addressWith(changes, section);
  const click = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(addressWith(changes, section));
    jumpTo(section);
  };
  return node("a", { href: address, click }, text);
}

function jumpTo(section) {
  const element = document.getElementById(section);
  element?.scrollIntoView();
  element?.focus({ preventScroll: true });
}
