// Loading data files. Each is a script that calls `received`, since a page opened from disk cannot fetch.

const loads = new Map();
const arrived = new Map();

function received(path, value) {
  arrived.set(path, value);
}

/** The value of a data file. A load that failed is forgotten, so that the next one tries again. */
function load(path) {
  const start = (resolve, reject) => {
    const finish = ({ target }) => {
      target.remove();
      if (arrived.has(path)) return resolve(arrived.get(path));
      loads.delete(path);
      reject(new Error(`${path} did not load.`));
    };
    document.head.append(node("script", { src: path, load: finish, error: finish }));
  };
  if (!loads.has(path)) loads.set(path, new Promise(start));
  return loads.get(path);
}

function failure(what, retry) {
  const button = node("button", { click: retry }, "Try again");
  return node("p", { class: "problem", role: "alert" }, `${what} did not load. `, button);
}

/** An element that shows `content` of a data file, and until then that it is loading or has failed. */
function loaded(what, path, content) {
  const element = node("div", {});
  const show = (value) => fill(element, content(value));
  const start = () => {
    fill(element, faint("Loading…"));
    load(path).then(show, () => fill(element, failure(what, start)));
  };
  if (arrived.has(path)) show(arrived.get(path));
  else start();
  return element;
}
