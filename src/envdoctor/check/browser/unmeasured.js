// What can be said of a configuration that was not measured. The twin of doctor/unmeasured.py.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});

  function nearestValues(axis, text, measured) {
    const own = doctor.rank(text, axis.order);
    if (own === null) return [];
    const ordered = axis.ordered.filter((value) => measured.has(value));
    const above = (value) => doctor.compare(doctor.rank(value, axis.order), own) > 0;
    return [...ordered.filter((value) => !above(value)).slice(-1), ...ordered.filter(above).slice(0, 1)];
  }

  function aboutAxis(data, cells, position, text, unread) {
    const axis = data.axes[position];
    const measured = new Set(cells.map((cell) => cell.values[position]));
    const yours = data.axes.filter((_, at) => at !== position && !unread.includes(at)).map(({ name }) => name);
    const opening = yours.length ? `With your ${doctor.listOf(yours, "and")}, its` : "Its";
    const neighbours = nearestValues(axis, text, measured).map((value) => {
      const own = cells.filter((cell) => cell.values[position] === value);
      const finding = data.findings[own.find((cell) => cell.finding !== undefined)?.finding]?.shown;
      const said = `${opening} neighbour ${value} ${doctor.behaviour(data, own, unread, "when")}.`;
      return { axis: axis.name, value, text: said, note: finding?.note || finding?.summary || null };
    });
    const names = axis.values.map(({ name }) => name).filter((name) => measured.has(name));
    const others = neighbours.length || !names.length ? [] : [`Measured: ${doctor.listOf(names, "and")}.`];
    const first =
      text === "not installed" ? `${axis.name} is not installed.` : `${axis.name} ${text} was not measured.`;
    return {
      neighbours,
      text: [first, ...others, ...neighbours.flatMap(({ text, note }) => (note ? [text, note] : text))],
    };
  }

  // `given` maps the position of each axis that was read to its text.
  function unmeasured(data, cells, given) {
    const strange = [...given].filter((entry) => !doctor.fitting(data, cells, ...entry).length);
    if (!strange.length)
      return { neighbours: [], text: ["Each of these values was measured, but not this combination."] };
    const known = new Map([...given].filter(([position]) => !strange.some(([other]) => other === position)));
    const near = doctor.narrowed(
      data,
      cells.filter((cell) => cell.outcome !== "uninstallable"),
      known,
    );
    const open = (position) => [...data.axes.keys()].filter((other) => other !== position && !known.has(other));
    const parts = strange.map(([position, text]) => aboutAxis(data, near, position, text, open(position)));
    return {
      neighbours: parts.flatMap((part) => part.neighbours),
      text: doctor.unique(parts.flatMap((part) => part.text)),
    };
  }

  // A date cannot be read from a machine, but what was resolved on it can be compared.
  function closestDate(data, cells, position, installed) {
    const distance = (cell) => doctor.unmetPins(data, cell, installed).length;
    const closest = cells.reduce((best, cell) => (distance(cell) <= distance(best) ? cell : best));
    const pins = doctor.unmetPins(data, closest, installed).map(([thing, version]) => `${thing.name} ${version}`);
    const label = `${data.axes[position].name} ${closest.values[position]}`;
    return [
      "These packages are not what any measured date resolved to.",
      `The closest is ${label}, which ${doctor.behaviour(data, [closest], [], "when")}; it had ${doctor.listOf(pins, "and")}.`,
    ];
  }

  Object.assign(doctor, { unmeasured, closestDate });
})();
