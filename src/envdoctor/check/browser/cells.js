// Which measured cells a reading stands for, and how to say what they do. The twin of doctor/cells.py and sentences.py.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});
  const MAX_COMBINATIONS = 100000;
  const MAX_NAMED = 8;
  const unique = (items) => [...new Set(items)];
  const fails = (cell) => cell.outcome !== "pass" || Boolean(cell.flaky);
  const spelling = (text) => text.replace(/-dev(?=\d)/g, ".dev").replace(/-rc(?=\d)/g, "rc");
  const extendsAt = (text, value, signs) =>
    text.length > value.length && text.startsWith(value) && signs.includes(text[value.length]);

  function valueFor(axis, text) {
    const early = (value) => /^[-.](?:alpha|beta|rc|dev|pre|[ab]\d)/.test(text.slice(value.name.length));
    const fitting = axis.values.filter(
      (value) =>
        spelling(value.name) === spelling(text) || (extendsAt(text, value.name, value.extends_at) && !early(value)),
    );
    return fitting.sort((a, b) => b.name.length - a.name.length)[0]?.name;
  }

  function fitting(data, cells, position, text) {
    const name = valueFor(data.axes[position], text);
    const held = (cell) => cell.held?.[position] && spelling(cell.held[position]) === spelling(text);
    return cells.filter((cell) => cell.values[position] === name || held(cell));
  }

  const narrowed = (data, cells, given) => [...given].reduce((left, entry) => fitting(data, left, ...entry), cells);

  // Whether some allowed combination of the unread axes has no result among these cells.
  function hasGaps(data, cells, unread) {
    const total = unread.reduce((size, position) => size * data.axes[position].values.length, 1);
    if (total > MAX_COMBINATIONS) return true;
    const covered = new Set(cells.map((cell) => JSON.stringify(unread.map((position) => cell.values[position]))));
    const extend = (rows, position) =>
      rows.flatMap((row) => data.axes[position].values.map(({ name }) => [...row, name]));
    return unread.reduce(extend, [[]]).some((row) => {
      if (covered.has(JSON.stringify(row))) return false;
      const values = new Map(data.axes.map(({ name }, at) => [name, row[unread.indexOf(at)] ?? cells[0].values[at]]));
      return !data.excluded.some((entry) =>
        Object.entries(entry).every(([axis, out]) => out.includes(values.get(axis))),
      );
    });
  }

  function listOf(items, word) {
    const named =
      items.length > MAX_NAMED ? [...items.slice(0, MAX_NAMED - 1), `${items.length - MAX_NAMED + 1} more`] : items;
    return named.length > 1 ? `${named.slice(0, -1).join(", ")} ${word} ${named.at(-1)}` : named.join("");
  }

  // The values of the unread axes that hold all of `inside` and none of `outside`, or null.
  function condition(data, inside, outside, unread) {
    const box = unread
      .map((position) => [position, new Set(inside.map((cell) => cell.values[position]))])
      .filter(([position, values]) => !values.has(null) && outside.some((cell) => !values.has(cell.values[position])));
    const leaks = (sides) =>
      outside.some((cell) => sides.every(([position, values]) => values.has(cell.values[position])));
    if (leaks(box)) return null;
    const needed = box.reduce((kept, side) => {
      const without = kept.filter((other) => other !== side);
      return leaks(without) ? kept : without;
    }, box);
    return needed
      .map(([position, values]) => `${data.axes[position].name} is ${listOf([...values], "or")}`)
      .join(" and ");
  }

  // "passes", "crashes", "crashes unless model is none". `word` is the form to prefer where both are true.
  function behaviour(data, cells, unread, word) {
    const [failing, passing] = [cells.filter(fails), cells.filter((cell) => !fails(cell))];
    if (!failing.length) return "passes";
    const seen = ([outcome]) => failing.some((cell) => cell.outcome === outcome);
    const verbs = data.syntax.verbs.filter(seen).map(([, verb]) => verb);
    const verb = listOf(verbs, "or") || "fails";
    const said = failing.every((cell) => cell.flaky) ? `sometimes ${verb}` : verb;
    if (!passing.length) return said;
    const forms = {
      when: condition(data, failing, passing, unread),
      unless: condition(data, passing, failing, unread),
    };
    const form = [word, "when", "unless"].find((name) => forms[name]);
    return form
      ? `${said} ${form} ${forms[form]}`
      : `${said} in ${failing.length} of ${cells.length} measured configurations`;
  }

  Object.assign(doctor, { unique, fails, extendsAt, fitting, narrowed, hasGaps, listOf, behaviour });
})();
