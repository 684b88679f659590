// The dialog with one cell's details. page.py writes its data.
const dialog = byId("cell");
const MAX_TICKS = 40;
const MAX_TITLE_VALUE = 40;
const paragraph = (text, className = "") => text && make("p", { className }, text);
const section = (title, ...content) => content.flat().some(Boolean) && make("section", {}, title && make("h3", {}, title), content);
const collapsible = (title, ...content) => make("details", {}, make("summary", {}, title), content);
const formatTime = (timestamp) => `${timestamp.slice(0, 10)} ${timestamp.slice(11, 16)} UTC`;
const plural = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const stack = (frames) => frames && make("ol", { className: "frames", tabIndex: 0 }, frames.map((frame) => make("li", {}, frame)));

function overview(cell) {
  const [tone] = cell.mark;
  const inconclusive = cell.lapse;
  const flags = (cell.flags ?? []).map(([name]) => name);
  const notices = [];
  if (cell.was) notices.push(`The recipe for this cell has changed, so this result (${cell.was}) is not used.`);
  if (inconclusive) {
    const { at, outcome, summary, log } = inconclusive;
    notices.push([
      `The latest run, on ${formatTime(at)}, gave no result (${outcome}: ${summary}). This is the result from before. `,
      log && make("a", { href: log }, "Its log"),
    ]);
  }
  if (tone === "unknown") notices.push("It could not be tested. This says nothing about whether the configuration works.");
  if (flags.includes("unexpected")) {
    const sameOutcome = cell.expected?.split(" or ").includes(cell.outcome);
    if (sameOutcome) notices.push("Unexpected: this is not the failure that the matrix describes.");
    else notices.push(`Unexpected: the matrix expects ${cell.expected}.`);
  }
  if (flags.includes("flaky")) notices.push("Flaky: its attempts had different results, and the worst is shown.");
  if (cell.doubtfulRuns) notices.push(`It has been flaky, so ${plural(cell.doubtfulRuns, "run")} with this result may be chance. No change is reported yet.`);
  if (cell.unconfirmed) notices.push("It passed, but too few times to rule out a flaky failure that other configurations have.");
  return section("",
    paragraph(cell.summary, "lead"),
    paragraph([`${tone === "unknown" ? "Tried" : "Measured"} ${formatTime(cell.measured)}`, cell.platform && ` on ${cell.platform}`, cell.engine && ` (engine: ${cell.engine})`], "quiet small"),
    notices.map((notice) => paragraph(notice, "notice")),
    (cell.caveats ?? []).map((caveat) => paragraph(caveat, "quiet")),
    paragraph(cell.note),
    cell.link && paragraph(make("a", { href: cell.link }, cell.link)),
  );
}

function fixesSection({ fix, fixes = [] }) {
  const makeFix = ({ cell, text, packages }) =>
    make("div", { className: "remedy" },
      paragraph(["→ ", make("a", { href: cellLink(cell) }, text)]),
      packages.length > 6 ? collapsible(`${packages.length} packages differ`, packageList(packages)) : packages.length && packageList(packages),
    );
  return (fix || fixes.length) && make("div", { className: "remedies" }, paragraph(fix), fixes.map(makeFix));
}

function testsSection({ tests }) {
  return tests && [
    paragraph([`${tests.counts}. `, tests.list && make("a", { href: tests.list }, "Every test")]),
    tests.failures.map((text) => paragraph(text, "summary")),
    paragraph(tests.more && `The other ${tests.more} are in results.json.`, "quiet"),
  ];
}

function measurementsSection({ measurements = [] }) {
  const describe = ([name, value, each]) => `${name}: ${value}${each.some((one) => one !== value) ? ` (attempts: ${each.join(", ")})` : ""}`;
  return measurements.map((measurement) => paragraph(describe(measurement)));
}

function artifactsSection({ artifacts }) {
  const makeLink = ([name, href]) => make("li", {}, make("a", { href, download: name.split("/").at(-1) }, name));
  return artifacts && make("ul", {}, artifacts.map(makeLink));
}

function attempts(cell) {
  const attempt = ([mark, exit, seconds, log]) =>
    make("li", {}, chipOf(mark), exit !== null && ` exit ${exit},`, ` ${+seconds.toFixed(2)} s `, log && make("a", { href: log }, "whole log"));
  return cell.attempts && make("ul", {}, cell.attempts.map(attempt));
}

function storedText(chunk, path, className) {
  const text = chunk.texts[path];
  if (!text) return path && paragraph(text === "" ? "It printed nothing." : "This file is no longer stored.", "quiet");
  return make("pre", { className, tabIndex: 0 }, text);
}

function historySection({ history: spans }) {
  if (!spans) return null;
  const dates = (first, last) => (first.slice(0, 10) === last.slice(0, 10) ? first.slice(0, 10) : `${first.slice(0, 10)} to ${last.slice(0, 10)}`);
  const ticks = spans.flatMap(([[tone, glyph, word], , first, last, runs]) =>
    Array.from({ length: Math.min(runs, MAX_TICKS) }, () => make("span", { className: tone, title: `${word}, ${dates(first, last)}` }, glyph)),
  );
  const lines = spans.toReversed().map(([mark, flaky, first, last, runs]) =>
    make("li", {}, chipOf(mark), flaky && " flaky,", ` ${plural(runs, "run")}, ${dates(first, last)}`),
  );
  return [
    ticks.length > 1 && make("div", { className: "strip", ariaHidden: "true" }, ticks.slice(-MAX_TICKS)),
    make("ul", { className: "spans" }, lines.slice(0, 5)),
    lines.length > 5 && collapsible("Earlier", make("ul", { className: "spans" }, lines.slice(5))),
  ];
}

function installed(chunk, cell) {
  const { base, packages, built } = cell.lock;
  const lists = packages.map(([kind, list]) => {
    const texts = Object.entries(chunk.lists[list]).map(([name, version]) => `${name} ${version}`);
    return Object.assign(collapsible(`${kind}: ${plural(texts.length, "package")}`, packageList(texts)), { open: texts.length <= 12 });
  });
  return [
    paragraph(cell.readings && `Probes read: ${described(cell.readings)}`),
    paragraph(base && `Base: ${base}`, "summary"),
    ...lists,
    paragraph(built.length && `Built from source: ${built.join(", ")}`),
  ];
}

// The command names this page's own results, so it works in any folder and on any machine that can open the page.
function reproduction({ replay, exportArguments, missingFiles }) {
  if (!replay) return null;
  const url = new URL("results.json", location);
  const source = url.protocol === "file:" && !url.host ? decodeURIComponent(url.pathname) : url.href;
  const quoted = /^[\w@%+=:,./-]+$/.test(source) ? source : `'${source.replaceAll("'", `'"'"'`)}'`;
  return [
    command(`envdoctor matrix replay ${quoted} ${replay}`),
    paragraph("This runs the stored commands with the same versions. It changes no results.", "quiet small"),
    exportArguments && command(`envdoctor matrix export ${quoted} ${exportArguments}`),
    exportArguments && paragraph("This writes a bug report and a repro that runs without envdoctor, to send upstream.", "quiet small"),
    missingFiles && paragraph(`Not stored with the results: ${missingFiles.join(", ")}. Run it in the matrix's folder.`, "notice"),
  ];
}

function cellSections(chunk, cell) {
  return [
    overview(cell),
    section("What to change", fixesSection(cell)),
    section("Tests", testsSection(cell)),
    section("Measurements", measurementsSection(cell)),
    section("Artifacts", artifactsSection(cell)),
    ...stackSections(cell),
    section("Reproduce it", reproduction(cell)),
    section("Attempts and log", attempts(cell), storedText(chunk, cell.log, "log")),
    section("Configuration", cell.values && make("ul", {}, cell.values.map((pair) => make("li", {}, described([pair]))))),
    section("Machine settings", paragraph(cell.machine && described(cell.machine))),
    section("History", historySection(cell)),
    section("Installed", installed(chunk, cell), cell.dockerfile &&
      collapsible("Dockerfile", storedText(chunk, cell.dockerfile, ""), paragraph(make("a", { href: cell.dockerfileLink }, "whole file")))),
  ];
}

function showDialog(mark, title, content) {
  const close = make("button", { type: "button", onclick: () => dialog.close() }, "Close");
  dialog.replaceChildren(make("header", {}, mark && chipOf(mark), make("h2", { id: "cell-title" }, title), close), make("div", {}, content));
  if (!dialog.open) dialog.showModal();
  // Keep a focused element clear of the header, which stays at the top.
  dialog.style.scrollPaddingTop = `${dialog.firstChild.offsetHeight + 8}px`;
  close.focus();
  dialog.scrollTop = 0;
  dialog.querySelector(".log")?.scrollTo(0, 1e9);
}

let opened = null;

// Find a cell by its id, with the axes in any order.
function findPosition(id) {
  const sorted = (text) => text.split(",").sort().join();
  const wanted = sorted(id);
  return positionOf.get(id) ?? positionOf.get(data.ids.find((other) => sorted(other) === wanted));
}

function makeTitle({ values }) {
  const shorten = (text) => (text.length > MAX_TITLE_VALUE ? `${text.slice(0, MAX_TITLE_VALUE)}…` : text);
  return values ? described(values.map((pair) => pair.map(labelOf).map(shorten))) : "The only configuration";
}

follow(async (chosen) => {
  const id = chosen.get("cell");
  if (id === opened) return;
  opened = id;
  if (id === null) return dialog.close();
  const position = findPosition(id);
  if (position === undefined) return showDialog(null, id, paragraph("This configuration is not in the latest results."));
  try {
    const chunk = await load(data.chunks[Math.floor(position / data.cellsPerChunk)]);
    const cell = chunk.cells[position % data.cellsPerChunk];
    if (id === opened) showDialog(cell.mark, makeTitle(cell), cellSections(chunk, cell));
  } catch (error) {
    if (id === opened) showDialog(null, id, paragraph(error.message, "notice"));
  }
});

// Closing goes back past the entries that opening cells added, so that Back then leaves the page.
dialog.addEventListener("close", () => {
  if (dialog.open || opened === null) return;
  if (!history.state) return choose({ cell: null });
  // The entry before those has a cell too, if a link to a cell opened the page.
  addEventListener("popstate", () => choose({ cell: null }), { once: true });
  history.go(-history.state);
});

// The second click of a double click on a cell lands on the dialog, and must do nothing there.
let clicksBeganOutside = false;
for (const type of ["mousedown", "click"]) {
  addEventListener(type, (event) => {
    if (event.detail === 1) clicksBeganOutside = !dialog.open;
    if (event.detail < 2 || !dialog.open || !clicksBeganOutside) return;
    event.preventDefault();
    event.stopPropagation();
  }, { capture: true });
}

// A click to the left of the dialog closes it.
dialog.addEventListener("mousedown", (event) => {
  if (event.clientX < dialog.getBoundingClientRect().left) dialog.close();
});

// Opening a cell keeps the reader's other choices.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#cell="]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const id = new URLSearchParams(link.hash.slice(1)).get("cell");
  if (id !== opened) choose({ cell: id }, { newEntry: true });
});
