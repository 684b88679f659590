// The smallest changes that pass, as commands. The twin of doctor/fixes.py and doctor/pins.py.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});
  const MAX_TRIED = 50;
  const MAX_FIXES = 5;
  const WORD = /^[A-Za-z0-9][\w.+:~-]*$/;
  const VARIABLE = /^[A-Za-z_]\w*$/;
  const quote = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);
  const pinsOf = (data, cell) => data.settings[cell.setting].pins.map((index) => data.pins[index]);
  const series = (version) => version.split(".").slice(0, 2).join(".");
  const differs = (thing, a, b) => (thing.kind === "python" ? series(a) !== series(b) : a !== b);

  // What the cell held apart from its axes, where the reader is known to have something else.
  function otherPins(data, cell, installed) {
    return pinsOf(data, cell).filter(
      ([thing, version]) => installed[thing.key] && differs(thing, installed[thing.key], version),
    );
  }

  const unmetPins = (data, cell, installed) =>
    pinsOf(data, cell).filter(([thing, version]) => thing.kind !== "python" && installed[thing.key] !== version);

  // Each is [package, version], with null for a package to remove. Null if there is none for this axis.
  function stepsFor(data, position, target, installed) {
    const axis = data.axes[position];
    if (axis.order === "time") return unmetPins(data, target, installed);
    const { name, package: thing } = axis.values.find((value) => value.name === target.values[position]) ?? {};
    if (!thing || thing.kind === "python") return null;
    const present = (other) => other.key !== thing.key && ![undefined, "not installed"].includes(installed[other.key]);
    const version = target.held?.[position] ?? (name === "none" ? null : name);
    if (thing.kind !== "env" && version === "latest") return null;
    return [...axis.packages.filter(present).map((other) => [other, null]), [thing, version]];
  }

  function commandFor(steps) {
    const safe = ([thing, version]) =>
      thing.kind === "env"
        ? VARIABLE.test(thing.name) && !/[^ -~]/.test(version ?? "")
        : WORD.test(thing.name) && WORD.test(version ?? "0");
    if (!steps.length || !steps.every(safe)) return null;
    const programs = [
      ["pip", "pip uninstall -y", "pip install", "=="],
      ["conda", "conda remove", "conda install -c conda-forge", "="],
      ["apt", "sudo apt-get remove", "sudo apt-get install", "="],
      ["env", "unset", "export", "="],
    ];
    const commands = programs.flatMap(([kind, remove, add, sign]) => {
      const own = steps.filter(([thing]) => thing.kind === kind);
      const removed = own.filter(([, version]) => version === null).map(([thing]) => thing.name);
      const added = own
        .filter(([, version]) => version !== null)
        .map(([thing, version]) => thing.name + sign + quote(version));
      return [
        [remove, ...removed],
        [add, ...added],
      ]
        .filter((words) => words.length > 1)
        .map((words) => words.join(" "));
    });
    return commands.join(" && ");
  }

  function fixFor(data, source, target, changed, installed) {
    const steps = changed.map((position) => stepsFor(data, position, target, installed));
    const change = changed.map((position) => [data.axes[position].name, target.values[position]]);
    const before = new Map(pinsOf(data, source).map(([thing, version]) => [thing.key, version]));
    const moved = ([thing, version]) =>
      thing.kind === "python" && differs(thing, before.get(thing.key) ?? version, version);
    const beside = pinsOf(data, target)
      .filter(moved)
      .map(([, version]) => `, with python ${series(version)}`);
    return {
      change: Object.fromEntries(change),
      command: steps.includes(null) ? null : commandFor(steps.flat()),
      text: `Change ${doctor.listOf(
        change.map(([axis, value]) => `${axis} to ${value}`),
        "and",
      )}${beside.join("")}.`,
    };
  }

  // A change counts only if it passes whichever of `candidates` the reader really has.
  function fixes(data, cells, candidates, installed) {
    const passing = new Set(cells.filter((cell) => !doctor.fails(cell)).map((cell) => JSON.stringify(cell.values)));
    const proposals = new Map();
    for (const source of candidates.filter(doctor.fails)) {
      for (const target of (source.fixes ?? []).map((index) => data.cells[index])) {
        const changed = [...data.axes.keys()].filter((position) => source.values[position] !== target.values[position]);
        const key = JSON.stringify(changed.map((position) => [position, target.values[position]]));
        const whole = changed.length && changed.every((position) => target.values[position] !== null);
        if (whole && proposals.size < MAX_TRIED && !proposals.has(key)) proposals.set(key, [source, target, changed]);
      }
    }
    const mends = ([, target, changed]) =>
      candidates.every((cell) =>
        passing.has(JSON.stringify(cell.values.map((value, at) => (changed.includes(at) ? target.values[at] : value)))),
      );
    const sound = [...proposals.values()].filter(mends).sort((a, b) => a[2].length - b[2].length);
    return sound.slice(0, MAX_FIXES).map((proposal) => fixFor(data, ...proposal, installed));
  }

  Object.assign(doctor, { fixes, otherPins, unmetPins, pinsOf });
})();
