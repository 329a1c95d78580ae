// Raters' answers, kept in localStorage and shared by every tab of the same benchmark.
//
// [format, version, benchmark, name]          holds the answers, by item key.
// [format, version, benchmark, name, "saved"] holds the answers that the rater has in a file.
// [format, version, benchmark, name, "about"] holds the name as typed, whether it is a model's, and the time of the last save.

const CHECK_KEY = "rswt-storage-check";

// Storage can be full or forbidden. This gives null then.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function canStore() {
  return withStorage((storage) => {
    storage.setItem(CHECK_KEY, "yes");
    storage.removeItem(CHECK_KEY);
    return true;
  }) ?? false;
}

// A stored object. Every use reads it afresh, so that no tab writes an old copy over another tab's changes.
class StoredObject {
  #key;
  #known = {};
  #unwritten = {};

  constructor(keyParts) {
    this.#key = JSON.stringify(keyParts);
  }

  get isWritten() {
    return Object.keys(this.#unwritten).length === 0;
  }

  read() {
    const stored = withStorage((storage) => JSON.parse(storage.getItem(this.#key)));
    this.#known = { ...this.#known, ...stored, ...this.#unwritten };
    return this.#known;
  }

  update(changes) {
    Object.assign(this.#unwritten, changes);
    withStorage((storage) => {
      storage.setItem(this.#key, JSON.stringify(this.read()));
      this.#unwritten = {};
    });
  }
}

// `file` is the header of a ratings file.
const keyPrefix = (file) => [file.format, file.format_version, file.benchmark];

function storedNames(file) {
  const prefix = JSON.stringify(keyPrefix(file)).replace(/]$/, ",");
  const keys = withStorage(Object.keys) ?? [];
  return keys.filter((key) => key.startsWith(prefix)).map((key) => JSON.parse(key)[3]).sort();
}

class Rater {
  constructor(file, questions, lowerCaseName) {
    const key = [...keyPrefix(file), lowerCaseName];
    this.file = file;
    this.questions = questions;
    this.lowerCaseName = lowerCaseName;
    this.answers = new StoredObject(key);
    this.saved = new StoredObject([...key, "saved"]);
    this.about = new StoredObject([...key, "about"]);
  }

  get name() {
    return this.about.read().name ?? this.lowerCaseName;
  }

  // For each question, its items' answers, or null if it is open.
  judgements() {
    const answers = this.answers.read();
    const judgements = this.questions.map((question) => question.items.map((item) => answers[item.key]));
    return judgements.map((judgement) => (judgement.every(Boolean) ? judgement : null));
  }

  count() {
    return this.judgements().filter(Boolean).length;
  }

  record(question, judgement) {
    this.answers.update(Object.fromEntries(question.items.map((item, index) => [item.key, judgement[index]])));
  }

  // The answers to this page's questions. Storage also holds those of pages with another sample.
  given() {
    const answers = this.answers.read();
    const items = this.questions.flatMap((question) => question.items).filter((item) => answers[item.key]);
    return Object.fromEntries(items.map((item) => [item.key, answers[item.key]]));
  }

  isSaved() {
    const saved = this.saved.read();
    return Object.entries(this.given()).every(([key, answer]) => saved[key] === answer);
  }

  // A ratings file. Its time is later than the last one's, even if the clock was set back.
  newFile() {
    const time = Math.max(Date.now(), (this.about.read().savedAt ?? 0) + 1000);
    this.about.update({ savedAt: time });
    const who = { rater: this.name, is_model: this.about.read().isModel ?? false };
    return { ...this.file, ...who, saved_at: new Date(time).toISOString(), answers: this.given() };
  }
}
