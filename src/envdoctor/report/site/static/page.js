// Helpers for grid.js, cell.js, tests.js and check.js. The files are joined into one module.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("page-data").textContent);
const positionOf = new Map(data.ids.map((id, position) => [id, position]));
const chips = [];
for (const chip of document.querySelectorAll("[data-cell]")) chips[chip.dataset.cell] = chip;

const chipOf = ([tone, glyph, word]) => make("span", { className: `chip ${tone}` }, `${glyph} ${word}`);
const labels = new Map(data.labels);
const labelOf = (value) => labels.get(value) ?? value;
const described = (pairs) => pairs.map(([axis, value]) => `${axis} ${labelOf(value)}`).join(", ");
const cellLink = (id) => `#${new URLSearchParams({ cell: id })}`;

// The reader's choices are stored in the URL's fragment, which is never sent anywhere.
const listeners = [];
const readChoices = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
const notifyListeners = () => listeners.forEach((listener) => listener(readChoices()));

// Call the listener now, and whenever the choices change.
function follow(listener) {
  listeners.push(listener);
  listener(readChoices());
}

// Set choices, or remove those that are null. With newEntry, the Back button undoes the change.
// An entry's state counts the new entries that lead to it.
function choose(changes, { newEntry = false } = {}) {
  const chosen = readChoices();
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) chosen.delete(key);
    else chosen.set(key, value);
  }
  const url = new URL(location);
  url.hash = chosen.toString();
  if (newEntry) history.pushState((history.state ?? 0) + 1, "", url);
  else history.replaceState(history.state, "", url);
  notifyListeners();
}

addEventListener("hashchange", notifyListeners);

const loading = new Map();

// Load a data chunk once, and return a promise of its content.
function load(source) {
  if (!loading.has(source)) {
    const promise = new Promise((resolve, reject) => {
      const fail = () => {
        loading.delete(source);
        reject(new Error("This could not be loaded. The report may have been updated: reload the page."));
      };
      const script = make("script", { src: source, onerror: fail, deliver: (json) => resolve(JSON.parse(json)) });
      document.head.append(script);
    });
    loading.set(source, promise);
  }
  return loading.get(source);
}

const packageList = (texts) => make("ul", { className: "packages" }, texts.map((text) => make("li", {}, text)));
