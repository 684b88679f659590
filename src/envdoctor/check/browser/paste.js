// The twin of check/readers/paste.py. `chosen` maps an axis's name to the value that the user picked.
async function readPaste(data, pasted, chosen = new Map()) {
  const { syntax } = data;
  if (pasted.length > syntax.maxCharacters) throw new Error(say(data, "too_long"));
  const text = rewrite(syntax.cleanupRules, pasted);
  const prose = rewrite(syntax.notOwnedRules, text);
  const statements = matchAll(syntax.statement, rewrite(syntax.conditionalRules, prose)).join("\n");
  const listings = findVersions(syntax, text);
  const certain = rewrite(syntax.conditionalRules, text);
  const certainListings = certain === text ? listings : findVersions(syntax, certain);
  const search = new RegexSearch(data);

  function getListedVersions(component) {
    if (["env", "machine"].includes(component.kind)) return [];
    return uniqueValues(syntax, true, listings.get(canonicalName(component.name)) ?? []);
  }

  const config = { values: new Map(chosen), installed: new Map(), rivals: new Map(), mentioned: [], notes: [] };
  for (const axis of data.axes) {
    if (chosen.has(axis.name)) continue;
    const listed = axis.packages.flatMap((one) => getListedVersions(one).map((text) => labelVersion(axis, one, text)));
    const mentions = await findMentions(syntax, axis, prose, search);
    const found = listed.length ? unique(listed) : mentions;
    const isListed = listed.length && axis.packages.some((one) => certainListings.has(canonicalName(one.name)));
    const isStated = isListed || (await findMentions(syntax, axis, statements, search)).length;
    const isCertain = isStated && uniqueValues(syntax, axis.versions, [...found, ...mentions]).length === 1;
    if (found.length > 1) config.rivals.set(axis.name, found);
    if (found.length !== 1) continue;
    config.values.set(axis.name, found[0]);
    if (!isCertain) config.mentioned.push(axis.name);
  }
  for (const component of [...data.axes.flatMap((axis) => axis.packages), ...data.pins.map((pin) => pin.package)]) {
    const versions = getListedVersions(component);
    if (versions.length === 1) config.installed.set(component.key, versions[0]);
  }
  const symptoms = await readSymptoms(data, text, search);
  search.stop();
  const missing = data.axes.filter((axis) => !config.values.has(axis.name) && !(axis.is_date && config.installed.size));
  if (missing.length) {
    const axes = joinWords(data, missing.map((axis) => axis.name));
    const sources = joinWords(data, unique(missing.map((axis) => axis.source)));
    config.notes.push(say(data, "what_to_paste", { axes, sources }));
  }
  if (search.skipped.size) config.notes.push(say(data, "skipped", { count: search.skipped.size }));
  return { ...config, ...symptoms, platform: findLabel(syntax.platforms, text) };
}

const canonicalName = (name) => name.toLowerCase().replace(/[-_.]+/g, "-");

// The twin of packages/listings/patterns.py.
function findVersions(syntax, text) {
  const listings = new Map();
  for (const [scope, pattern] of syntax.listings) {
    for (const [part] of scope ? matchAll(scope, text, "gim") : [[text]]) {
      for (const [, name, version] of matchAll(pattern, part, "gim")) {
        const key = canonicalName(name);
        listings.set(key, (listings.get(key) ?? new Set()).add(version));
      }
    }
  }
  return listings;
}

function labelVersion(axis, component, version) {
  const owner = axis.values.find((value) => value.name === version)?.package;
  return owner && owner.key !== component.key ? `${component.name} ${version}` : version;
}

async function findMentions(syntax, axis, text, search) {
  let found = cleanMatches(syntax, axis, await search.findAll(axis.recognize, text));
  found.push(...(await findRecognizedValues(syntax, axis, text, search)));
  for (const pattern of axis.prose) {
    if (!found.length) found = cleanMatches(syntax, axis, matchAll(pattern, text, "gim").map((match) => match[1]));
  }
  return uniqueValues(syntax, axis.versions, found);
}

async function findRecognizedValues(syntax, axis, text, search) {
  const matches = new Map();
  for (const value of axis.values) {
    matches.set(value.name, unique(await search.findAll(value.recognize, text)).slice(0, syntax.limits.compared));
  }
  const allMatches = [...matches.values()].flat();
  const isLongest = (match) => !allMatches.some((other) => other !== match && other.includes(match));
  return [...matches.keys()].filter((name) => matches.get(name).some(isLongest));
}

function cleanMatches(syntax, axis, matches) {
  const cleaned = unique(matches).map((match) => {
    let text = match.slice(0, 200).replace(/^[ \n]+|[ \n]+$/g, "");
    if (text === "unset" && !axis.values.some((value) => value.name === text)) text = "none";
    const isKept = !axis.versions || axis.values.some((value) => value.name === text);
    return isKept ? text : text.match(syntax.leadingVersion)?.[1];
  });
  return cleaned.filter(Boolean);
}

function uniqueValues(syntax, areVersions, values) {
  const candidates = unique(values).slice(0, syntax.limits.compared);
  return candidates.filter((value) => !areVersions || !candidates.some((other) => isExtension(other, value)));
}
