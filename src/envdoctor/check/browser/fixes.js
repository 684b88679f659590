// Find the smallest changes that pass, and write them as commands. Mirrors verdict/fixes.py and verdict/pins.py.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});
  const MAX_TRIED = 50;
  const MAX_FIXES = 5;
  const SAFE_WORD = /^[A-Za-z0-9][\w.+:~-]*$/;
  const VARIABLE_NAME = /^[A-Za-z_]\w*$/;
  const quote = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);
  const getPins = (data, cell) => data.settings[cell.setting].pins.map((index) => data.pins[index]);
  const series = (version) => version.split(".").slice(0, 2).join(".");
  const differs = (component, a, b) => (component.kind === "python" ? series(a) !== series(b) : a !== b);

  // Return the cell's pins for which the user is known to have another version.
  function findDifferentPins(data, cell, installed) {
    return getPins(data, cell).filter(
      ([component, version]) => installed[component.key] && differs(component, installed[component.key], version),
    );
  }

  // Return the cell's package pins that the user is not known to have.
  function findUnmetPins(data, cell, installed) {
    return getPins(data, cell).filter(
      ([component, version]) => component.kind !== "python" && installed[component.key] !== version,
    );
  }

  // Return the steps that give an axis the target's value, or null if no command can do it.
  // A step is [package, version], with a null version for a package to remove.
  function findSteps(data, position, target, installed) {
    const axis = data.axes[position];
    if (axis.order === "time") return findUnmetPins(data, target, installed);
    const name = target.values[position];
    const component = axis.values.find((value) => value.name === name)?.package;
    if (!component || component.kind === "python") return null;
    const version = target.held?.[position] ?? (name === "none" ? null : name);
    if (component.kind !== "env" && version === "latest") return null;
    const steps = [];
    for (const other of axis.packages) {
      const isInstalled = ![undefined, "not installed"].includes(installed[other.key]);
      if (other.key !== component.key && isInstalled) steps.push([other, null]);
    }
    return [...steps, [component, version]];
  }

  // Return whether a step has no option, path or URL. Results come from strangers, and commands get pasted.
  function isSafe([component, version]) {
    if (component.kind === "env") return VARIABLE_NAME.test(component.name) && !/[^ -~]/.test(version ?? "");
    return SAFE_WORD.test(component.name) && (version === null || SAFE_WORD.test(version));
  }

  // Return one shell line that makes all the steps, or null if there are none or one is not safe.
  function writeCommand(data, steps) {
    if (!steps.length || !steps.every(isSafe)) return null;
    const commands = [];
    for (const [kind, words] of data.syntax.fixCommands) {
      const toRemove = [];
      const toInstall = [];
      for (const [component, version] of steps) {
        if (component.kind !== kind) continue;
        if (version === null) toRemove.push(component.name);
        else toInstall.push(component.name + words.operator + quote(version));
      }
      if (toRemove.length) commands.push([words.remove, ...toRemove].join(" "));
      if (toInstall.length) commands.push([words.install, ...toInstall].join(" "));
    }
    return commands.join(" && ");
  }

  function describeFix(data, { source, target, changed }, installed) {
    const newValues = changed.map((position) => [data.axes[position].name, target.values[position]]);
    const phrases = newValues.map(([axis, value]) => `${axis} to ${value}`);
    let text = `Change ${doctor.joinWords(phrases, "and")}`;
    const oldPins = new Map(getPins(data, source).map(([component, version]) => [component.key, version]));
    for (const [component, version] of getPins(data, target)) {
      if (component.kind === "python" && differs(component, oldPins.get(component.key) ?? version, version)) {
        text += `, with python ${series(version)}`;
      }
    }
    const steps = changed.map((position) => findSteps(data, position, target, installed));
    return {
      change: Object.fromEntries(newValues),
      command: steps.includes(null) ? null : writeCommand(data, steps.flat()),
      text: `${text}.`,
    };
  }

  function applyChange({ target, changed }, cell) {
    const values = [...cell.values];
    for (const position of changed) values[position] = target.values[position];
    return values;
  }

  // Return the smallest changes that pass, whichever of `candidates` the user really has.
  function fixes(data, cells, candidates, installed) {
    const passing = new Set(cells.filter((cell) => !doctor.isFailing(cell)).map((cell) => JSON.stringify(cell.values)));
    const proposals = new Map();
    for (const source of candidates.filter(doctor.isFailing)) {
      for (const index of source.fixes ?? []) {
        const target = data.cells[index];
        const changed = [...data.axes.keys()].filter((position) => source.values[position] !== target.values[position]);
        if (!changed.length || changed.some((position) => target.values[position] === null)) continue;
        const key = JSON.stringify(changed.map((position) => [position, target.values[position]]));
        if (proposals.size < MAX_TRIED && !proposals.has(key)) proposals.set(key, { source, target, changed });
      }
    }
    const working = [];
    for (const proposal of proposals.values()) {
      if (candidates.every((cell) => passing.has(JSON.stringify(applyChange(proposal, cell))))) working.push(proposal);
    }
    working.sort((a, b) => a.changed.length - b.changed.length);
    return working.slice(0, MAX_FIXES).map((proposal) => describeFix(data, proposal, installed));
  }

  Object.assign(doctor, { fixes, findDifferentPins, findUnmetPins, getPins });
})();
