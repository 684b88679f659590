// Rearranges the cells that the page came with. templates/grid.html draws the same tables.
const findAxis = (name) => data.axes.findIndex((axis) => axis.name === name);
const pending = new Set(data.pending);
const failing = new Set(data.failing.map((position) => chips[position]));
const MAX_SLOTS = 200_000;

// The values that an axis can be filtered by: those of the grid, and then those that only `include` adds.
for (const axis of data.axes) {
  const included = data.listed.flat().filter(([name]) => name === axis.name).map(([, value]) => value);
  axis.choices = [...new Set([...axis.values, ...included])];
}

// Return the indexes of the row and column axes, and for each axis the value to show (-1 for all).
function readView(chosen) {
  const firstValid = (names, taken) => names.map(findAxis).find((index) => index >= 0 && index !== taken);
  const rows = firstValid([chosen.get("rows"), data.rows]);
  const columns = firstValid([chosen.get("columns"), data.columns, data.rows], rows);
  const only = data.axes.map(({ name, choices }, index) =>
    index === rows || index === columns ? -1 : choices.indexOf(chosen.get(`only.${name}`)),
  );
  return { rows, columns, only, failuresOnly: isFailuresOnly(chosen) };
}

const isFailuresOnly = (chosen) => chosen.has("failures") && failing.size > 0;

// Count a table's cells by their marks. counts.py has the same words.
function makeCount(cells) {
  const count = (marks) => cells.filter((chip) => chip.matches(marks)).length;
  const [broken, tested, uninstallable] = [".crash, .fail", ".crash, .fail, .pass", ".uninstallable"].map(count);
  const parts = [tested && `${broken} of ${tested} failing`, uninstallable && `${uninstallable} cannot be installed`];
  return make("p", { className: "count quiet" }, parts.filter(Boolean).join(", ") || "no results");
}

// Return the label for a combination without a result. `place` holds a value index for each axis.
function makeEmptySlot(place) {
  const values = new Map([...data.fixed, ...data.axes.map((axis, index) => [axis.name, axis.values[place[index]]])]);
  const escaped = (text) => text.replace(/[%,=]/g, encodeURIComponent);
  const id = data.order.map((axis) => `${escaped(axis)}=${escaped(values.get(axis))}`).join();
  if (pending.has(id)) return chipOf(data.holes.pending);
  const excluded = data.excluded.some((entry) => entry.every(([axis, listed]) => listed.includes(values.get(axis))));
  return chipOf(excluded ? data.holes.excluded : data.holes.other);
}

function makePanel(view, others, group) {
  const caption = described(others.map((index) => [data.axes[index].name, data.axes[index].values[group.place[index]]]));
  const table = view.failuresOnly ? makeFailureList(view, group) : makeTable(view, group);
  if (caption) table.prepend(make("caption", {}, caption));
  return make("div", { className: "panel" }, table, (caption || data.listed.length) && makeCount([...group.cells.values()]));
}

// A row for each failure, so that none is beyond the edge of a narrow screen.
function makeFailureList({ rows, columns }, { cells }) {
  const line = (chip) => {
    const place = data.places[chip.dataset.cell];
    const label = described([rows, columns].map((index) => [data.axes[index].name, data.axes[index].values[place[index]]]));
    return make("tr", {}, make("th", { scope: "row" }, make("div", {}, label)), make("td", {}, chip));
  };
  return make("table", { className: "failures" }, make("tbody", {}, [...cells.values()].filter((chip) => failing.has(chip)).map(line)));
}

function makeTable({ rows, columns }, { place, cells }) {
  const [rowAxis, columnAxis] = [data.axes[rows], data.axes[columns]];
  const slot = (row, column) => cells.get(`${row} ${column}`) ?? makeEmptySlot(place.with(rows, row).with(columns, column));
  const line = (value, row) =>
    make("tr", {}, make("th", { scope: "row" }, make("div", {}, labelOf(value))), columnAxis.values.map((_, column) => make("td", {}, slot(row, column))));
  const head = make("thead", {},
    make("tr", {}, make("td"), make("th", { className: "axis", colSpan: columnAxis.values.length, scope: "colgroup" }, columnAxis.title)),
    make("tr", {}, make("th", { className: "axis", scope: "col" }, rowAxis.title), columnAxis.values.map((value) => make("th", { scope: "col" }, labelOf(value)))),
  );
  const table = make("table", {}, head, make("tbody", {}, rowAxis.values.map(line)));
  table.style.setProperty("--columns", columnAxis.values.length);
  return table;
}

function drawPanels(view) {
  const others = [...data.axes.keys()].filter((index) => index !== view.rows && index !== view.columns);
  const groups = new Map();
  data.places.forEach((place, position) => {
    if (!place || view.only.some((value, index) => value >= 0 && value !== place[index])) return;
    const key = others.map((index) => place[index]).join();
    if (!groups.has(key)) groups.set(key, { place, cells: new Map() });
    groups.get(key).cells.set(`${place[view.rows]} ${place[view.columns]}`, chips[position]);
  });
  const shown = [...groups.values()].filter(({ cells }) => !view.failuresOnly || [...cells.values()].some((chip) => failing.has(chip)));
  shown.sort((a, b) => others.reduce((order, index) => order || a.place[index] - b.place[index], 0));
  const slots = shown.length * data.axes[view.rows].values.length * data.axes[view.columns].values.length;
  let panels;
  if (slots === 0) panels = make("p", { className: "quiet" }, groups.size ? "No failures in the grid here." : "The grid has no results here.");
  else if (slots > MAX_SLOTS && !view.failuresOnly) panels = make("p", { className: "quiet" }, "This view is too large. Choose a value for another axis.");
  else panels = shown.map((group) => makePanel(view, others, group));
  byId("panels").replaceWith(make("div", { id: "panels" }, panels));
}

function drawControls({ rows, columns, only }) {
  const name = (index) => data.axes[index].name;
  const menu = (id, label, texts, selected, pick) => {
    const select = make("select", { id, onchange: () => pick(select.selectedIndex) }, texts.map((text) => make("option", {}, text)));
    select.selectedIndex = selected;
    return make("span", {}, make("label", { htmlFor: id }, label), " ", select);
  };
  const arrange = (rowIndex, columnIndex) => choose({ rows: name(rowIndex), columns: name(columnIndex) });
  const titles = data.axes.map((axis) => axis.title);
  const filter = (axis, index) =>
    index !== rows && index !== columns &&
    menu(`only-${index}`, axis.title, ["all", ...axis.choices.map(labelOf)], only[index] + 1, (picked) => choose({ [`only.${axis.name}`]: axis.choices[picked - 1] ?? null }));
  const controls = [
    data.axes.length > 2 && menu("rows", "Rows", titles, rows, (index) => arrange(index, index === columns ? rows : columns)),
    data.axes.length > 2 && menu("columns", "Columns", titles, columns, (index) => arrange(index === rows ? columns : rows, index)),
    make("button", { id: "swap", type: "button", onclick: () => arrange(columns, rows) }, "⇄ Swap axes"),
    ...data.axes.map(filter),
  ];
  const focused = byId("grid-controls").contains(document.activeElement) && document.activeElement.id;
  byId("grid-controls").replaceChildren(...controls.filter(Boolean));
  if (focused) byId(focused)?.focus();
}

// Mark the tables that need not scroll sideways. All widths are read first, since each change forces a new layout.
function markFittingPanels() {
  const panels = [...document.querySelectorAll(".panel")];
  const fits = panels.map((panel) => panel.firstElementChild.offsetWidth <= panel.offsetWidth);
  panels.forEach((panel, index) => panel.classList.toggle("fits", fits[index]));
}

// Each table is one stop for Tab, and arrows move within it.
function makeTabStop(chip) {
  for (const other of chip.closest("table").querySelectorAll("a.chip")) other.tabIndex = other === chip ? 0 : -1;
}

const listChips = (table) => [...table.querySelectorAll("tr:not([hidden]) a.chip")];

function resetTabStops() {
  for (const table of byId("grid").querySelectorAll("table")) {
    const [first] = listChips(table);
    if (first) makeTabStop(first);
  }
}

// Left and Right follow the reading order, so they reach every cell. Up and Down keep to the column if they can.
function findNeighbour(chip, key) {
  const all = listChips(chip.closest("table"));
  const position = all.indexOf(chip);
  if (key === "ArrowLeft" || key === "ArrowRight") return all[position + (key === "ArrowLeft" ? -1 : 1)];
  const ahead = key === "ArrowUp" ? all.slice(0, position).reverse() : all.slice(position + 1);
  const inOtherRows = ahead.filter((other) => other.closest("tr") !== chip.closest("tr"));
  return inOtherRows.find((other) => other.parentNode.cellIndex === chip.parentNode.cellIndex) ?? inOtherRows[0];
}

byId("grid").addEventListener("keydown", (event) => {
  if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey || !event.target.matches("a.chip")) return;
  event.preventDefault();
  const chip = findNeighbour(event.target, event.key);
  if (!chip) return;
  makeTabStop(chip);
  chip.focus();
});

byId("failures").onchange = (event) => choose({ failures: event.target.checked ? "only" : null });

follow((chosen) => {
  const failuresOnly = isFailuresOnly(chosen);
  byId("failures").checked = failuresOnly;
  const listed = byId("listed");
  if (!listed) return;
  const only = data.rows === null ? [] : readView(chosen).only;
  const isChosen = (pairs) => only.every((value, index) => value < 0 || new Map(pairs).get(data.axes[index].name) === data.axes[index].choices[value]);
  const rows = [...listed.querySelectorAll("tbody tr")];
  const chosenRows = new Set(rows.filter((_, index) => isChosen(data.listed[index])));
  const isHidden = (row) => !chosenRows.has(row) || (failuresOnly && !failing.has(row.querySelector(".chip")));
  listed.querySelector(".count")?.replaceWith(makeCount([...chosenRows].map((row) => row.querySelector(".chip"))));
  if (rows.every((row) => row.hidden === isHidden(row))) return;
  for (const row of rows) row.hidden = isHidden(row);
  listed.hidden = rows.every((row) => row.hidden);
  resetTabStops();
});

chips.forEach((chip, position) => (chip.href = cellLink(data.ids[position])));
resetTabStops();

if (data.rows !== null) {
  let drawn = JSON.stringify(readView(new URLSearchParams()));
  // On a phone, swap the axes if the table is too wide: the hidden columns might be the only ones that pass.
  const panel = document.querySelector("#panels .panel");
  const size = (name) => data.axes[findAxis(name)].values.length;
  if (innerWidth < 640 && size(data.rows) < size(data.columns) && panel.scrollWidth > panel.clientWidth) {
    [data.rows, data.columns] = [data.columns, data.rows];
  }
  follow((chosen) => {
    const view = readView(chosen);
    drawControls(view);
    if (drawn === JSON.stringify(view)) return;
    drawn = JSON.stringify(view);
    drawPanels(view);
    markFittingPanels();
    resetTabStops();
  });
}

markFittingPanels();
addEventListener("resize", markFittingPanels);
