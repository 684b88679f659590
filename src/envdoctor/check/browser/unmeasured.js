// Describes a configuration that was not measured. The twin of check/verdict/unmeasured.py.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});

  // Return the answer when no cell has all the user's values. `given` maps an axis's position to its text.
  function describeUnmeasured(data, cells, given) {
    const known = new Map();
    const unknown = new Map();
    for (const [position, text] of given) {
      if (doctor.filterByValue(data, cells, position, text).length) known.set(position, text);
      else unknown.set(position, text);
    }
    if (!unknown.size) return { text: ["Each of these values was measured, but not this combination."] };
    const similar = doctor.filterByValues(data, doctor.filterInstallable(cells), known);
    const neighbours = [];
    const sentences = [];
    for (const [position, text] of unknown) {
      const part = describeUnmeasuredValue(data, similar, position, text, known);
      neighbours.push(...part.neighbours);
      sentences.push(...part.text);
    }
    return { neighbours, text: doctor.unique(sentences) };
  }

  // Say that one value was not measured, and what the measured values next to it do.
  function describeUnmeasuredValue(data, cells, position, text, known) {
    const axis = data.axes[position];
    const sentences = [];
    if (text === "not installed") sentences.push(`${axis.name} is not installed.`);
    else sentences.push(`${axis.name} ${text} was not measured.`);
    const knownNames = [...known.keys()].map((other) => data.axes[other].name);
    const opening = knownNames.length ? `With your ${doctor.joinWords(knownNames, "and")}, its` : "Its";
    const unread = doctor.listUnreadAxes(data, known).filter((other) => other !== position);
    const measured = new Set(cells.map((cell) => cell.values[position]));
    const neighbours = [];
    for (const value of findNearestValues(axis, text, measured)) {
      const valueCells = cells.filter((cell) => cell.values[position] === value);
      const sentence = `${opening} neighbour ${value} ${doctor.describeBehaviour(data, valueCells, unread, "when")}.`;
      const note = findNote(data, valueCells);
      neighbours.push({ axis: axis.name, value, text: sentence, note });
      sentences.push(sentence);
      if (note) sentences.push(note);
    }
    const names = axis.values.map(({ name }) => name).filter((name) => measured.has(name));
    if (names.length && !neighbours.length) sentences.push(`Measured: ${doctor.joinWords(names, "and")}.`);
    return { neighbours, text: sentences };
  }

  // Return the note, or else the summary, of the first finding among the cells.
  function findNote(data, cells) {
    for (const cell of cells) {
      if (cell.finding === undefined) continue;
      const finding = data.findings[cell.finding].shown;
      return finding.note || finding.summary || null;
    }
    return null;
  }

  // Return the measured values just below and just above the text.
  function findNearestValues(axis, text, measured) {
    const key = doctor.sortKey(text, axis.order);
    if (key === null) return [];
    const below = [];
    const above = [];
    for (const value of axis.ordered) {
      if (!measured.has(value)) continue;
      if (doctor.compareKeys(doctor.sortKey(value, axis.order), key) > 0) above.push(value);
      else below.push(value);
    }
    return [...below.slice(-1), ...above.slice(0, 1)];
  }

  // Describe the date whose packages are most like the user's. A date itself cannot be read from a machine.
  function describeClosestDate(data, cells, position, config) {
    const findUnmet = (cell) => doctor.findUnmetPins(data, cell, config.installed);
    let closest = cells[0];
    for (const cell of cells) {
      if (findUnmet(cell).length <= findUnmet(closest).length) closest = cell;
    }
    const pins = findUnmet(closest).map(([component, version]) => `${component.name} ${version}`);
    const label = `${data.axes[position].name} ${closest.values[position]}`;
    const behaviour = doctor.describeBehaviour(data, [closest], [], "when");
    return {
      text: [
        "These packages are not what any measured date resolved to.",
        `The closest is ${label}, which ${behaviour}; it had ${doctor.joinWords(pins, "and")}.`,
      ],
    };
  }

  Object.assign(doctor, { describeUnmeasured, describeClosestDate });
})();
