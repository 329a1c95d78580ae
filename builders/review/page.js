// The start form, the question on show, and saving.

const PAUSE_MS = 500; // nobody judges an item this fast, so an earlier answer is the second half of a double tap

const element = (id) => document.getElementById(id);
const { file, questions } = JSON.parse(element("data").textContent);
const choices = document.querySelectorAll("[data-answers]");
const raters = new Map();
let rater = null;
let place = 0;
let pauseTimer = null;
let offeredFile = null;

function raterNamed(name) {
  const lowerCase = name.toLowerCase();
  if (!raters.has(lowerCase)) raters.set(lowerCase, new Rater(file, questions, lowerCase));
  return raters.get(lowerCase);
}

function textElement(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function showStorage() {
  const works = canStore() && [...raters.values()].every((known) => known.answers.isWritten);
  element("stored").hidden = !works;
  element("not-stored").hidden = works;
}

function resumeButton(known) {
  const button = textElement("button", `Go on as ${known.name}: ${known.count()} of ${questions.length} answered`);
  button.type = "button";
  button.addEventListener("click", () => resume(known));
  return button;
}

function resume(known) {
  start(known.name, known.about.read().isModel ?? false);
}

function showStart() {
  storedNames(file).forEach(raterNamed);
  element("raters").replaceChildren(...[...raters.values()].filter((known) => known.count() > 0).map(resumeButton));
  element("start").hidden = false;
  element("review").hidden = true;
  showStorage();
}

function start(name, isModel) {
  const previous = rater;
  rater = raterNamed(name);
  rater.about.update({ name, isModel });
  element("rater").value = name;
  element("is-model").checked = isModel;
  element("name").textContent = name;
  element("last").textContent = "";
  element("start").hidden = true;
  element("review").hidden = false;
  show(rater === previous ? place : rater.judgements().indexOf(null));
  pause();
}

function show(index) {
  place = Math.min(Math.max(index, 0), questions.length - 1);
  const question = questions[place];
  const lines = question.items.map((item, number) => {
    const label = question.items.length > 1 ? `${LETTERS[number]}: ` : "";
    return textElement("p", label + item.action, `action-${number}`);
  });
  element("actions").replaceChildren(...lines);
  element("before").src = question.before;
  element("after").src = question.after;
  drawMarks(element("marks"), question);
  element("screens").classList.toggle("desktop", isDesktop(question));
  element("close-ups").replaceChildren(...closeUps(question));
  showProgress();
  window.scrollTo(0, 0);
}

function showProgress() {
  const count = rater.count();
  const judgement = rater.judgements()[place]?.join(" ");
  const isDue = count === questions.length && !rater.isSaved();
  let state = count === questions.length ? "All answered" : `${count} answered`;
  if (isDue) state += ", so save them now";
  else if (count > 0 && rater.isSaved()) state += ", and saved";
  element("progress").textContent = `Item ${place + 1} of ${questions.length}. ${state}.`;
  for (const choice of choices) choice.setAttribute("aria-pressed", choice.dataset.answers === judgement);
  element("save").disabled = count === 0;
  element("save").classList.toggle("due", isDue);
  showStorage();
}

function setPaused(isPaused) {
  for (const choice of choices) choice.setAttribute("aria-disabled", isPaused);
}

function pause() {
  setPaused(true);
  clearTimeout(pauseTimer);
  pauseTimer = setTimeout(setPaused, PAUSE_MS, false);
}

function answer(choice) {
  if (choice.getAttribute("aria-disabled") === "true") return;
  const old = rater.judgements()[place]?.join(" ");
  const verb = old && old !== choice.dataset.answers ? "changed to" : "recorded as";
  rater.record(questions[place], choice.dataset.answers.split(" "));
  element("last").textContent = `Item ${place + 1} ${verb} “${choice.querySelector("span").textContent}”.`;
  const judgements = rater.judgements();
  show([judgements.indexOf(null, place), judgements.indexOf(null), place].find((index) => index >= 0));
  pause();
}

// A page cannot learn whether a download arrived, so the answers count as saved only once the rater says so.
function save() {
  offeredFile = rater.newFile();
  const text = `${JSON.stringify(offeredFile, null, 1)}\n`;
  const name = rater.name.replace(/[^\p{L}\p{N}]+/gu, "-");
  const time = offeredFile.saved_at.replace(/[-:]|\.\d+/g, "");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = `ratings-${name}-${time}.json`;
  link.click();
  element("file-name").textContent = link.download;
  element("file-count").textContent = `${rater.count()} of ${questions.length}`;
  element("file-text").value = text;
  element("saved").showModal();
}

function confirmSave() {
  rater.saved.update(offeredFile.answers);
  showProgress();
}

function toggle(button, className) {
  button.setAttribute("aria-pressed", element("screens").classList.toggle(className));
}

function onKey(event) {
  // A digit goes by its key's place, since AZERTY's row gives other characters. A letter goes by its character.
  const key = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key.toLowerCase();
  const isTyping = event.target.matches("input, textarea");
  // A held key must not press a button again, least of all to answer items that were never seen.
  if (event.repeat && !isTyping && key !== "tab" && !key.startsWith("arrow")) return event.preventDefault();
  if (key === "escape" && rater && element("review").hidden) return resume(rater);
  if (element("review").hidden || element("saved").open || event.ctrlKey || event.metaKey || event.altKey) return;
  const button = [...document.querySelectorAll("[data-key]")].find((candidate) => candidate.dataset.key === key);
  if (!button) return;
  event.preventDefault();
  button.click();
}

element("start").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = element("rater").value.trim();
  // A model that comes back and forgets the box must not have its answers pass for a person's.
  const hasModelAnswers = raterNamed(name).count() > 0 && raterNamed(name).about.read().isModel === true;
  start(name, element("is-model").checked || hasModelAnswers);
});
for (const choice of choices) {
  choice.addEventListener("click", () => answer(choice));
  // A clicked button would keep the focus, and Space or Enter would then give its answer to the next item.
  choice.addEventListener("mousedown", (event) => event.preventDefault());
}
element("previous").addEventListener("click", () => show(place - 1));
element("next").addEventListener("click", () => show(place + 1));
element("toggle-marks").addEventListener("click", () => toggle(element("toggle-marks"), "marked"));
element("toggle-size").addEventListener("click", () => toggle(element("toggle-size"), "large"));
for (const picture of document.images) {
  picture.addEventListener("click", () => {
    element("toggle-size").click();
    picture.scrollIntoView({ block: "nearest" });
  });
}
element("help").addEventListener("click", showStart);
element("save").addEventListener("click", save);
element("have-file").addEventListener("click", confirmSave);
element("saved").addEventListener("close", pause);
element("file-text").addEventListener("focus", () => element("file-text").select());
document.addEventListener("keydown", onKey);
window.addEventListener("storage", (event) => {
  if (event.key === CHECK_KEY) return;
  if (element("review").hidden) showStart();
  else showProgress();
});
window.addEventListener("beforeunload", (event) => {
  const isAtRisk = (known) => !known.isSaved() && (known === rater || !known.answers.isWritten);
  if ([...raters.values()].some(isAtRisk)) event.preventDefault();
});
showStart();
