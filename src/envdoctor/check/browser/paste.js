// envdoctor.readPaste(data, text) returns the user's configuration. The twin of check/readers/paste.py.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});
  const MAX_COMPARED = 20;
  const VERSION = /^v?(\d(?:[\w.+~:!-]*\w)?)/;

  const canonicalName = (name) => name.toLowerCase().replace(/[-_.]+/g, "-");
  const findGroups = (pattern, text) => [...text.matchAll(new RegExp(pattern, "gim"))].map((match) => match.slice(1));

  // Return what the text says about this matrix. If it gives two values for an axis, neither is used.
  function readPaste(data, pasted) {
    const { syntax } = data;
    if (pasted.length > syntax.maxCharacters) {
      return { values: {}, notes: ["The text is over 1,000,000 characters. Paste only the versions and the stack."] };
    }
    const text = cleanText(syntax, pasted);
    const search = doctor.createRegexSearch(data, text);
    const listings = parseListings(syntax, text);
    const values = [];
    const notes = [];
    for (const axis of data.axes) {
      const found = findAxisValues(axis, text, listings, search);
      if (found.length === 1) {
        values.push([axis.name, found[0]]);
      } else if (found.length) {
        notes.push(`The text gives ${axis.name} as ${doctor.joinWords(found, "and")}, so none was taken from it.`);
      }
    }
    const installed = {};
    for (const component of listComponents(data)) {
      const versions = getListedVersions(listings, component);
      if (versions.length === 1) installed[component.key] = versions[0];
    }
    const { symptoms, trace } = doctor.findSymptoms(data, text, search);
    if (search.skipped.size) {
      notes.push(`${search.skipped.size} of the matrix's patterns could not be run on this text.`);
    }
    const platform = detectPlatform(syntax, text);
    return { values: Object.fromEntries(values), installed, symptoms, trace, platform, notes };
  }

  function cleanText(syntax, text) {
    for (const [pattern, replacement] of syntax.cleanupRules) text = text.replace(new RegExp(pattern, "gm"), replacement);
    return text;
  }

  function detectPlatform(syntax, text) {
    for (const [pattern, platform] of syntax.platforms) {
      if (new RegExp(pattern, "m").test(text)) return platform;
    }
    return null;
  }

  function listComponents(data) {
    return [...data.axes.flatMap((axis) => axis.packages), ...data.pins.map(([component]) => component)];
  }

  // Return the versions of each package in the output of `pip freeze`, `conda list` and the like.
  function parseListings(syntax, text) {
    const listings = new Map();
    for (const pattern of syntax.listings) {
      for (const [name, version] of findGroups(pattern, text)) {
        const key = canonicalName(name);
        if (!listings.has(key)) listings.set(key, []);
        listings.get(key).push(version);
      }
    }
    return listings;
  }

  function getListedVersions(listings, component) {
    if (component.kind === "env") return [];
    return uniqueVersions(listings.get(canonicalName(component.name)) ?? []);
  }

  // Return the axis's values from the best source that has any: listings, the matrix's patterns, then prose.
  function findAxisValues(axis, text, listings, search) {
    let found = [];
    for (const component of axis.packages) {
      for (const version of getListedVersions(listings, component)) found.push(labelVersion(axis, component, version));
    }
    if (found.length) return doctor.unique(found);
    found = [...cleanMatches(axis, axis.recognize.flatMap(search.find)), ...findRecognizedValues(axis, search)];
    for (const pattern of axis.prose) {
      if (!found.length) found = cleanMatches(axis, findGroups(pattern, text).flat());
    }
    return axis.versions ? uniqueVersions(found) : doctor.unique(found);
  }

  // Return the version, with the package's name in front if that value of the axis belongs to another package.
  function labelVersion(axis, component, version) {
    const owner = axis.values.find((value) => value.name === version)?.package;
    return owner && owner.key !== component.key ? `${component.name} ${version}` : version;
  }

  // Return the values whose own `recognize` patterns match.
  // A pattern for "tessdata" also matches inside "tessdata_best". In that case only the longer match counts.
  function findRecognizedValues(axis, search) {
    const matches = new Map();
    for (const value of axis.values) {
      matches.set(value.name, doctor.unique(value.recognize.flatMap(search.find)).slice(0, MAX_COMPARED));
    }
    const allMatches = [...matches.values()].flat();
    const isLongest = (text) => !allMatches.some((other) => other !== text && other.includes(text));
    return [...matches.keys()].filter((name) => matches.get(name).some(isLongest));
  }

  // Trim what a pattern matched. On an axis of versions, keep only versions and the axis's own values.
  function cleanMatches(axis, matches) {
    const names = new Set(axis.values.map((value) => value.name));
    const cleaned = [];
    for (const match of matches) {
      const text = match.slice(0, 200).replace(/^[ \n]+|[ \n]+$/g, "");
      if (!text) continue;
      if (!axis.versions || names.has(text)) {
        cleaned.push(text);
        continue;
      }
      const version = text.match(VERSION);
      if (version) cleaned.push(version[1]);
    }
    return cleaned;
  }

  // Remove duplicates, and short forms of another version in the list, such as 3.6 beside 3.6.8.
  function uniqueVersions(versions) {
    const candidates = doctor.unique(versions).slice(0, MAX_COMPARED);
    return candidates.filter((version) => !candidates.some((other) => doctor.isExtension(other, version, ".-+")));
  }

  Object.assign(doctor, { readPaste });
})();
