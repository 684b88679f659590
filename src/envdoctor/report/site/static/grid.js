// Rearranges the cells that the page came with. templates/grid.html draws the same tables.
const findAxis = (name) => data.axes.findIndex((axis) => axis.name === name);
const pending = new Set(data.pending);
const MAX_SLOTS = 200_000;

// Return the indexes of the row and column axes, and for each axis the value to show (-1 for all).
function readView(chosen) {
  const firstValid = (names, taken) => names.map(findAxis).find((index) => index >= 0 && index !== taken);
  const rows = firstValid([chosen.get("rows"), data.rows]);
  const columns = firstValid([chosen.get("columns"), data.columns, data.rows], rows);
  const only = data.axes.map(({ name, values }, index) =>
    index === rows || index === columns ? -1 : values.indexOf(chosen.get(`only.${name}`)),
  );
  return { rows, columns, only };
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

function makePanel({ rows, columns }, others, { place, cells }) {
  const [rowAxis, columnAxis] = [data.axes[rows], data.axes[columns]];
  const caption = described(others.map((index) => [data.axes[index].name, data.axes[index].values[place[index]]]));
  const slot = (row, column) => cells.get(`${row} ${column}`) ?? makeEmptySlot(place.with(rows, row).with(columns, column));
  const line = (value, row) =>
    make("tr", {}, make("th", { scope: "row" }, make("div", {}, value)), columnAxis.values.map((_, column) => make("td", {}, slot(row, column))));
  const head = make("thead", {},
    make("tr", {}, make("td"), make("th", { className: "axis", colSpan: columnAxis.values.length, scope: "colgroup" }, columnAxis.title)),
    make("tr", {}, make("th", { className: "axis", scope: "col" }, rowAxis.title), columnAxis.values.map((value) => make("th", { scope: "col" }, value))),
  );
  const table = make("table", {}, caption && make("caption", {}, caption), head, make("tbody", {}, rowAxis.values.map(line)));
  table.style.setProperty("--columns", columnAxis.values.length);
  return make("div", { className: "panel" }, table);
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
  const inOrder = [...groups.values()].sort((a, b) => others.reduce((order, index) => order || a.place[index] - b.place[index], 0));
  const slots = groups.size * data.axes[view.rows].values.length * data.axes[view.columns].values.length;
  let panels;
  if (slots === 0) panels = make("p", { className: "quiet" }, "Nothing was measured here.");
  else if (slots > MAX_SLOTS) panels = make("p", { className: "quiet" }, "This view is too large. Choose a value for another axis.");
  else panels = inOrder.map((group) => makePanel(view, others, group));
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
    menu(`only-${index}`, axis.title, ["all", ...axis.values], only[index] + 1, (picked) => choose({ [`only.${axis.name}`]: axis.values[picked - 1] ?? null }));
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

// Each table is one stop for Tab, and arrows move within it.
function makeTabStop(chip) {
  for (const other of chip.closest("table").querySelectorAll("a.chip")) other.tabIndex = other === chip ? 0 : -1;
}

function resetTabStops() {
  for (const table of byId("grid").querySelectorAll("table:has(a.chip)")) makeTabStop(table.querySelector("a.chip"));
}

byId("grid").addEventListener("keydown", (event) => {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!step || event.altKey || event.metaKey || !event.target.matches("a.chip")) return;
  event.preventDefault();
  const { rows } = event.target.closest("table");
  let row = event.target.closest("tr").rowIndex;
  let column = event.target.closest("td").cellIndex;
  while (true) {
    row += step[0];
    column += step[1];
    const slot = rows[row]?.cells[column];
    if (!slot) return;
    const chip = slot.querySelector("a.chip");
    if (chip) {
      makeTabStop(chip);
      return chip.focus();
    }
  }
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
    resetTabStops();
  });
}
