// The twin of check/verdict/cells.py. `given` maps an axis's position to its text.
const isFailing = (cell) => cell.outcome !== "pass" || Boolean(cell.flaky);
const filterInstallable = (cells) => cells.filter((cell) => cell.outcome !== "uninstallable");
const listUnreadAxes = (data, given) => [...data.axes.keys()].filter((position) => !given.has(position));
const nameAxes = (data, positions) => joinWords(data, [...positions].map((position) => data.axes[position].name));

function filterByValues(data, cells, given) {
  for (const [position, text] of given) {
    const spellings = [text, rewrite(data.syntax.SPELLING_RULES, text)];
    let longest;
    for (const { name, extends_at: separators } of data.axes[position].values) {
      const isBuild = isExtension(text, name, separators) && !text.slice(name.length).match(data.syntax.NOT_A_BUILD);
      if ((isBuild || spellings.includes(name)) && !(longest?.length >= name.length)) longest = name;
    }
    cells = cells.filter((cell) => cell.values[position] === longest || spellings.includes(cell.held?.[position]));
  }
  return cells;
}

function selectMeasuredValues(data, cells, given) {
  return new Map([...given].filter((entry) => filterByValues(data, cells, [entry]).length));
}

function findFixes(data, cells, candidates) {
  const confirmed = cells.filter((cell) => !isFailing(cell) && !cell.unconfirmed);
  const passing = new Set(confirmed.map((cell) => JSON.stringify(cell.values)));
  const proposals = new Map();
  for (const index of candidates.flatMap((cell) => cell.fixes ?? [])) {
    const key = JSON.stringify(data.fixes[index].change);
    if (!proposals.has(key)) proposals.set(key, data.fixes[index]);
  }
  const applyFix = ({ change }, cell) =>
    data.axes.map(({ name }, position) => (Object.hasOwn(change, name) ? change[name] : cell.values[position]));
  return [...proposals.values()]
    .slice(0, data.syntax.LIMITS.tried)
    .filter((fix) => candidates.every((cell) => passing.has(JSON.stringify(applyFix(fix, cell)))))
    .sort((a, b) => Object.keys(a.change).length - Object.keys(b.change).length)
    .slice(0, data.syntax.LIMITS.fixes);
}

function describeBehaviour(data, cells, unread, preferred) {
  const failing = cells.filter(isFailing);
  const passing = cells.filter((cell) => !isFailing(cell));
  const isConfirmed = !passing.some((cell) => cell.unconfirmed);
  if (!failing.length) return say(data, isConfirmed ? "passes" : "unconfirmed");
  const verbs = data.syntax.VERBS_WORST_FIRST.filter(([outcome]) => failing.some((cell) => cell.outcome === outcome));
  let phrase = joinWords(data, verbs.map(([, verb]) => verb), "or") || "fails";
  if (failing.every((cell) => cell.flaky)) phrase = say(data, "sometimes", { phrase });
  if (!passing.length) return phrase;
  const conditions = {
    when: describeCondition(data, failing, passing, unread),
    unless: isConfirmed && describeCondition(data, passing, failing, unread),
  };
  const form = [preferred, "when", "unless"].find((word) => conditions[word]);
  if (form) return `${phrase} ${form} ${conditions[form]}`;
  return say(data, "partly", { phrase, count: failing.length, total: cells.length });
}

function describeValues(data, cells, given, position, values) {
  return values.flatMap((value) => {
    const chosen = new Map(given).set(position, value);
    const measured = filterInstallable(filterByValues(data, cells, chosen));
    const behaviour = describeBehaviour(data, measured, listUnreadAxes(data, chosen), "when");
    return measured.length ? [say(data, "value_does", { axis: data.axes[position].name, value, behaviour })] : [];
  });
}

function describeCondition(data, inside, outside, unread) {
  const matchesAny = (parts) => outside.some((cell) => parts.every(([at, values]) => values.has(cell.values[at])));
  let condition = unread.map((position) => [position, new Set(inside.map((cell) => cell.values[position]))]);
  condition = condition.filter(([, values]) => !values.has(null));
  if (matchesAny(condition)) return null;
  for (const part of [...condition]) {
    const shorter = condition.filter((other) => other !== part);
    if (!matchesAny(shorter)) condition = shorter;
  }
  const describe = ([position, values]) =>
    say(data, "axis_is", { axis: data.axes[position].name, values: joinWords(data, [...values], "or") });
  return condition.map(describe).join(" and ");
}

function describeUnmeasured(data, cells, given) {
  const known = selectMeasuredValues(data, cells, given);
  if (known.size === given.size) return { text: [say(data, "no_combination")] };
  const similar = filterByValues(data, filterInstallable(cells), known);
  const [neighbours, text] = [[], []];
  for (const [position, value] of given) {
    if (known.has(position)) continue;
    const axis = data.axes[position];
    text.push(say(data, value === data.syntax.NOT_INSTALLED ? "not_installed" : "unmeasured", { axis: axis.name, value }));
    const measured = new Set(similar.map((cell) => cell.values[position]));
    const nearest = findNearestValues(data, axis, value, measured);
    for (const name of nearest) {
      const neighbour = describeNeighbour(data, similar, position, name, known);
      neighbours.push(neighbour);
      text.push(neighbour.text, neighbour.note);
    }
    if (!measured.size || nearest.length) continue;
    const names = axis.values.map(({ name }) => name).filter((name) => measured.has(name));
    text.push(say(data, "measured", { values: joinWords(data, names) }));
    if (names.length <= data.syntax.LIMITS.described) text.push(...describeValues(data, similar, known, position, names));
  }
  return { neighbours, text: unique(text.filter(Boolean)) };
}

function describeNeighbour(data, similar, position, value, known) {
  const cells = similar.filter((cell) => cell.values[position] === value);
  const behaviour = describeBehaviour(data, cells, listUnreadAxes(data, new Map(known).set(position, value)), "when");
  const text = say(data, known.size ? "neighbour_with" : "neighbour", { axes: nameAxes(data, known.keys()), value, behaviour });
  const finding = data.findings[cells.find((cell) => cell.findings)?.findings[0]]?.shown;
  return { axis: data.axes[position].name, value, text, note: finding?.note || finding?.summary || null };
}

function makeSortKey(data, version) {
  return rewrite(data.syntax.SORT_RULES, version.toLowerCase()).replace(/\d+/g, (number) => number.padStart(20, "0"));
}

function findNearestValues(data, axis, text, measured) {
  if (!text.match(data.syntax.LEADING_VERSION)) return [];
  const values = axis.ordered.filter((value) => measured.has(value));
  const below = values.filter((value) => makeSortKey(data, value) <= makeSortKey(data, text));
  return [...below.slice(-1), ...values.filter((value) => !below.includes(value)).slice(0, 1)];
}
