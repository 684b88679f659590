// envdoctor.read(data, text) -> {values: {axis: text}, notes, …}. The twin of doctor/paste.py and doctor/reading.py.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});
  const groups = (pattern, text) => [...text.matchAll(new RegExp(pattern, "gim"))].map((match) => match.slice(1));
  const plainName = (name) => name.toLowerCase().replace(/[-_.]+/g, "-");
  const unique = (items) => [...new Set(items)];

  // "3.6" beside "3.6.8" is one version, said twice.
  function distinct(found) {
    const all = unique(found).slice(0, 20);
    return all.filter((short) => !all.some((long) => long !== short && doctor.extendsAt(long, short, ".-+")));
  }

  function listings(data, text) {
    const listed = new Map();
    for (const [name, version] of data.syntax.listings.flatMap((pattern) => groups(pattern, text))) {
      if (!listed.has(plainName(name))) listed.set(plainName(name), []);
      listed.get(plainName(name)).push(version);
    }
    return (thing) => (thing.kind === "env" ? [] : distinct(listed.get(plainName(thing.name)) ?? []));
  }

  function trimmed(axis, found) {
    const texts = found.map((text) => text.slice(0, 200).replace(/^[ \n]+|[ \n]+$/g, "")).filter(Boolean);
    if (!axis.versions) return texts;
    const names = new Set(axis.values.map((value) => value.name));
    return texts.flatMap((text) => (names.has(text) ? text : (text.match(/^v?(\d(?:[\w.+~:!-]*\w)?)/)?.[1] ?? [])));
  }

  // A pattern for "tessdata" also matches inside "tessdata_best", and then the longer match is meant.
  function marked(axis, search) {
    const marks = axis.values.map((value) => [value.name, unique(value.recognize.flatMap(search.find)).slice(0, 20)]);
    const all = marks.flatMap(([, texts]) => texts);
    const own = (text) => !all.some((other) => other !== text && other.includes(text));
    return marks.filter(([, texts]) => texts.some(own)).map(([name]) => name);
  }

  function fromPackage(axis, thing, version) {
    const namesake = axis.values.find((value) => value.name === version);
    return namesake?.package && namesake.package.key !== thing.key ? `${thing.name} ${version}` : version;
  }

  function* mentions(axis, text, listed, search) {
    yield unique(axis.packages.flatMap((thing) => listed(thing).map((version) => fromPackage(axis, thing, version))));
    const settle = axis.versions ? distinct : unique;
    yield settle([...trimmed(axis, axis.recognize.flatMap(search.find)), ...marked(axis, search)]);
    for (const pattern of axis.prose) yield settle(trimmed(axis, groups(pattern, text).flat()));
  }

  function read(data, pasted) {
    const { syntax } = data;
    if (pasted.length > syntax.mostCharacters) {
      return { values: {}, notes: ["The text is over 1,000,000 characters. Paste only the versions and the stack."] };
    }
    const text = syntax.tidying.reduce((text, [from, to]) => text.replace(new RegExp(from, "gm"), to), pasted);
    const search = doctor.searcher(data, text);
    const listed = listings(data, text);
    const [values, notes] = [[], []];
    for (const axis of data.axes) {
      for (const found of mentions(axis, text, listed, search)) {
        if (found.length === 1) values.push([axis.name, found[0]]);
        if (found.length > 1)
          notes.push(`The text gives ${axis.name} as ${doctor.listOf(found, "and")}, so none was taken from it.`);
        if (found.length) break;
      }
    }
    const things = [...data.axes.flatMap((axis) => axis.packages), ...data.pins.map(([thing]) => thing)];
    const installed = things
      .filter((thing) => listed(thing).length === 1)
      .map((thing) => [thing.key, listed(thing)[0]]);
    const shown = doctor.symptoms(data, text, search);
    if (search.skipped.size)
      notes.push(`${search.skipped.size} of the matrix's patterns could not be run on this text.`);
    const platform = syntax.platforms.find(([pattern]) => new RegExp(pattern, "m").test(text))?.[1] ?? null;
    return { values: Object.fromEntries(values), installed: Object.fromEntries(installed), ...shown, platform, notes };
  }

  Object.assign(doctor, { read });
})();
