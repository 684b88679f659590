// Rearranges the cells that the page came with. templates/grid.html draws the same tables.
const axisNamed = (name) => data.axes.findIndex((axis) => axis.name === name);
const pending = new Set(data.pending);
const MAX_SLOTS = 200_000;

function viewFrom(chosen) {
  const firstValid = (names, taken) => names.map(axisNamed).find((at) => at >= 0 && at !== taken);
  const rows = firstValid([chosen.get("rows"), data.rows]);
  const columns = firstValid([chosen.get("columns"), data.columns, data.rows], rows);
  const only = data.axes.map(({ name, values }, at) =>
    at === rows || at === columns ? -1 : values.indexOf(chosen.get(`only.${name}`)),
  );
  return { rows, columns, only };
}

function holeAt(place) {
  const values = new Map([...data.fixed, ...data.axes.map((axis, at) => [axis.name, axis.values[place[at]]])]);
  const escaped = (text) => text.replace(/[%,=]/g, encodeURIComponent);
  const id = data.order.map((axis) => `${escaped(axis)}=${escaped(values.get(axis))}`).join();
  if (pending.has(id)) return chipOf(data.holes.pending);
  const excluded = data.excluded.some((entry) => entry.every(([axis, listed]) => listed.includes(values.get(axis))));
  return chipOf(excluded ? data.holes.excluded : data.holes.other);
}

function panelOf({ rows, columns }, others, { place, cells }) {
  const [down, across] = [data.axes[rows], data.axes[columns]];
  const caption = described(others.map((at) => [data.axes[at].name, data.axes[at].values[place[at]]]));
  const slot = (row, column) => cells.get(`${row} ${column}`) ?? holeAt(place.with(rows, row).with(columns, column));
  const line = (value, row) =>
    make("tr", {}, make("th", { scope: "row" }, make("div", {}, value)), across.values.map((_, column) => make("td", {}, slot(row, column))));
  const head = make("thead", {},
    make("tr", {}, make("td"), make("th", { className: "axis", colSpan: across.values.length, scope: "colgroup" }, across.title)),
    make("tr", {}, make("th", { className: "axis", scope: "col" }, down.title), across.values.map((value) => make("th", { scope: "col" }, value))),
  );
  const table = make("table", {}, caption && make("caption", {}, caption), head, make("tbody", {}, down.values.map(line)));
  table.style.setProperty("--columns", across.values.length);
  return make("div", { className: "panel" }, table);
}

function drawPanels(view) {
  const others = [...data.axes.keys()].filter((at) => at !== view.rows && at !== view.columns);
  const groups = new Map();
  data.places.forEach((place, position) => {
    if (!place || view.only.some((value, at) => value >= 0 && value !== place[at])) return;
    const key = others.map((at) => place[at]).join();
    if (!groups.has(key)) groups.set(key, { place, cells: new Map() });
    groups.get(key).cells.set(`${place[view.rows]} ${place[view.columns]}`, chips[position]);
  });
  const inOrder = [...groups.values()].sort((a, b) => others.reduce((order, at) => order || a.place[at] - b.place[at], 0));
  const slots = groups.size * data.axes[view.rows].values.length * data.axes[view.columns].values.length;
  const excuse = !slots ? "Nothing was measured here." : slots > MAX_SLOTS && "This view is too large. Choose a value for another axis.";
  const panels = excuse ? make("p", { className: "quiet" }, excuse) : inOrder.map((group) => panelOf(view, others, group));
  byId("panels").replaceWith(make("div", { id: "panels" }, panels));
}

function drawControls({ rows, columns, only }) {
  const name = (at) => data.axes[at].name;
  const menu = (id, label, texts, selected, pick) => {
    const select = make("select", { id, onchange: () => pick(select.selectedIndex) }, texts.map((text) => make("option", {}, text)));
    select.selectedIndex = selected;
    return make("span", {}, make("label", { htmlFor: id }, label), " ", select);
  };
  const arrange = (down, across) => choose({ rows: name(down), columns: name(across) });
  const titles = data.axes.map((axis) => axis.title);
  const filter = (axis, at) =>
    at !== rows && at !== columns &&
    menu(`only-${at}`, axis.title, ["all", ...axis.values], only[at] + 1, (picked) => choose({ [`only.${axis.name}`]: axis.values[picked - 1] ?? null }));
  const controls = [
    data.axes.length > 2 && menu("rows", "Rows", titles, rows, (at) => arrange(at, at === columns ? rows : columns)),
    data.axes.length > 2 && menu("columns", "Columns", titles, columns, (at) => arrange(at === rows ? columns : rows, at)),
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
  let [row, column] = [event.target.closest("tr").rowIndex, event.target.closest("td").cellIndex];
  for (let slot; (slot = rows[(row += step[0])]?.cells[(column += step[1])]); ) {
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
  let drawn = JSON.stringify(viewFrom(new URLSearchParams()));
  // On a phone the columns that do not fit could be all those that pass.
  const panel = document.querySelector("#panels .panel");
  const size = (name) => data.axes[axisNamed(name)].values.length;
  if (innerWidth < 640 && size(data.rows) < size(data.columns) && panel.scrollWidth > panel.clientWidth) {
    [data.rows, data.columns] = [data.columns, data.rows];
  }
  follow((chosen) => {
    const view = viewFrom(chosen);
    drawControls(view);
    if (drawn === JSON.stringify(view)) return;
    drawn = JSON.stringify(view);
    drawPanels(view);
    resetTabStops();
  });
}
