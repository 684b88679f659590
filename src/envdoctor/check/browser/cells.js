// Finds the measured cells that match a user's configuration, and describes what they do.
// The twin of check/verdict/cells.py and check/verdict/describe.py.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});
  const MAX_COMBINATIONS = 100000;
  const MAX_NAMED = 8;
  const PRERELEASE = /^[-.](?:alpha|beta|rc|dev|pre|[ab]\d)/;

  const unique = (items) => [...new Set(items)];
  const isFailing = (cell) => cell.outcome !== "pass" || Boolean(cell.flaky);
  const filterInstallable = (cells) => cells.filter((cell) => cell.outcome !== "uninstallable");
  const getExactVersion = (cell, position) => cell.held?.[position] ?? null;
  const normalizeVersion = (text) => text.replace(/-dev(?=\d)/g, ".dev").replace(/-rc(?=\d)/g, "rc");
  const listUnreadAxes = (data, given) => [...data.axes.keys()].filter((position) => !given.has(position));

  // Return whether `text` is `value` followed by one of the separators, as 7.3.0 is an extension of 7.
  function isExtension(text, value, separators) {
    return text.length > value.length && text.startsWith(value) && separators.includes(text[value.length]);
  }

  // Return the longest value of the axis that the text equals or is a build of.
  function matchAxisValue(axis, text) {
    let longest;
    for (const { name, extends_at: separators } of axis.values) {
      const isBuild = isExtension(text, name, separators) && !PRERELEASE.test(text.slice(name.length));
      const matches = isBuild || normalizeVersion(name) === normalizeVersion(text);
      if (matches && (longest === undefined || name.length > longest.length)) longest = name;
    }
    return longest;
  }

  // Return the cells whose value or exact version on one axis matches the text.
  function filterByValue(data, cells, position, text) {
    const name = matchAxisValue(data.axes[position], text);
    const version = normalizeVersion(text);
    return cells.filter(
      (cell) => cell.values[position] === name || normalizeVersion(getExactVersion(cell, position) ?? "") === version,
    );
  }

  // Return the cells that match on every axis that was read. `given` maps an axis's position to its text.
  function filterByValues(data, cells, given) {
    for (const [position, text] of given) cells = filterByValue(data, cells, position, text);
    return cells;
  }

  // Return whether some allowed combination of the unread axes has no result among these cells.
  function hasGaps(data, cells, unread) {
    let total = 1;
    for (const position of unread) total *= data.axes[position].values.length;
    if (total > MAX_COMBINATIONS) return true;
    const covered = new Set();
    for (const cell of cells) covered.add(JSON.stringify(unread.map((position) => cell.values[position])));
    let combinations = [[]];
    for (const position of unread) {
      combinations = combinations.flatMap((start) => data.axes[position].values.map(({ name }) => [...start, name]));
    }
    const values = new Map(data.axes.map(({ name }, position) => [name, cells[0].values[position]]));
    for (const combination of combinations) {
      if (covered.has(JSON.stringify(combination))) continue;
      unread.forEach((position, index) => values.set(data.axes[position].name, combination[index]));
      if (!isExcluded(data, values)) return true;
    }
    return false;
  }

  function isExcluded(data, values) {
    const matches = (entry) => Object.entries(entry).every(([axis, listed]) => listed.includes(values.get(axis)));
    return data.excluded.some(matches);
  }

  // Join the items as "a, b and c". A long list ends in "3 more".
  function joinWords(items, conjunction) {
    if (items.length > MAX_NAMED) items = [...items.slice(0, MAX_NAMED - 1), `${items.length - MAX_NAMED + 1} more`];
    if (items.length <= 1) return items.join("");
    return `${items.slice(0, -1).join(", ")} ${conjunction} ${items.at(-1)}`;
  }

  // Return a condition on the unread axes that is true for all of `inside` and none of `outside`, or null.
  function describeCondition(data, inside, outside, unread) {
    let condition = new Map();
    for (const position of unread) {
      const values = new Set(inside.map((cell) => cell.values[position]));
      if (!values.has(null)) condition.set(position, values);
    }
    if (matchesAny(condition, outside)) return null;
    for (const position of [...condition.keys()]) {
      const shorter = new Map(condition);
      shorter.delete(position);
      if (!matchesAny(shorter, outside)) condition = shorter;
    }
    const parts = [];
    for (const [position, values] of condition) {
      parts.push(`${data.axes[position].name} is ${joinWords([...values], "or")}`);
    }
    return parts.join(" and ");
  }

  function matchesAny(condition, cells) {
    for (const [position, values] of condition) cells = cells.filter((cell) => values.has(cell.values[position]));
    return cells.length > 0;
  }

  // Return a phrase such as "passes" or "crashes unless model is none".
  // `preferred` is "when" or "unless": the form to use if both are true.
  function describeBehaviour(data, cells, unread, preferred) {
    const failing = cells.filter(isFailing);
    const passing = cells.filter((cell) => !isFailing(cell));
    if (!failing.length) return "passes";
    const outcomes = new Set(failing.map((cell) => cell.outcome));
    const verbs = [];
    for (const [outcome, verb] of data.syntax.verbs) {
      if (outcomes.has(outcome)) verbs.push(verb);
    }
    let phrase = joinWords(verbs, "or") || "fails";
    if (failing.every((cell) => cell.flaky)) phrase = `sometimes ${phrase}`;
    if (!passing.length) return phrase;
    const conditions = {
      when: describeCondition(data, failing, passing, unread),
      unless: describeCondition(data, passing, failing, unread),
    };
    for (const form of [preferred, "when", "unless"]) {
      if (conditions[form]) return `${phrase} ${form} ${conditions[form]}`;
    }
    return `${phrase} in ${failing.length} of ${cells.length} measured configurations`;
  }

  Object.assign(doctor, { unique, isFailing, filterInstallable, getExactVersion, isExtension, listUnreadAxes });
  Object.assign(doctor, { filterByValue, filterByValues, hasGaps, joinWords, describeBehaviour });
})();
