// The twin of check/readers/paste.py. `chosen` maps an axis's name to the value that the user picked.
async function readPaste(data, pasted, chosen = new Map()) {
  const { syntax } = data;
  if (pasted.length > syntax.MAX_CHARACTERS) throw new Error(say(data, "too_long"));
  const text = rewrite(syntax.CLEANUP_RULES, pasted);
  const [listings, rest] = readListings(syntax, text);
  const certain = rewrite(syntax.CONDITIONAL_RULES, text);
  const certainListings = certain === text ? listings : readListings(syntax, certain)[0];
  const [owned, prose] = [text, rest].map((part) => rewrite(syntax.NOT_OWNED_RULES, part));
  const search = new RegexSearch(data);

  function getListedVersions(component) {
    if (["env", "machine"].includes(component.kind)) return [];
    return uniqueValues(syntax, true, listings.get(canonicalName(component.name)) ?? []);
  }

  async function findAxisValues(axis) {
    const listed = axis.packages.flatMap((one) => getListedVersions(one).map((version) => labelVersion(axis, one, version)));
    if (listed.length) {
      const isCertain = axis.packages.some((one) => certainListings.has(canonicalName(one.name)));
      return [uniqueValues(syntax, axis.versions, [...listed, ...findMentions(syntax, axis, axis.stated, prose)]), isCertain];
    }
    let found = cleanMatches(syntax, axis, await search.findAll(axis.recognize, owned));
    if (!found.length) found = findMentions(syntax, axis, axis.stated, owned);
    found.push(...(await findRecognizedValues(syntax, axis, owned, search)));
    return [uniqueValues(syntax, axis.versions, found.length ? found : findMentions(syntax, axis, axis.prose, prose)), found.length];
  }

  const [values, rivals, guessed] = [new Map(chosen), new Map(), []];
  for (const axis of data.axes.filter(({ name }) => !chosen.has(name))) {
    const [found, isCertain] = await findAxisValues(axis);
    if (found.length > 1) rivals.set(axis.name, found);
    if (found.length !== 1) continue;
    values.set(axis.name, found[0]);
    if (!isCertain) guessed.push(axis.name);
  }
  const components = [...data.axes.flatMap((axis) => axis.packages), ...data.pins.map((pin) => pin.package)];
  const versions = new Map(components.map((component) => [component.key, getListedVersions(component)]));
  versions.set("python:python", (await findAxisValues(data.python))[0]);
  const installed = new Map([...versions].filter(([, found]) => found.length).map(([key, found]) => [key, found.join(" or ")]));
  const config = await readSymptoms(data, rest, search);
  search.stop();
  const hasPackages = [...installed.keys()].some((key) => key.startsWith("pip:"));
  const missing = data.axes.filter((axis) => !values.has(axis.name) && !(axis.is_date && hasPackages));
  if (missing.length) {
    const axes = joinWords(data, missing.map((axis) => axis.label));
    config.notes.push(say(data, "what_to_paste", { axes, sources: joinWords(data, unique(missing.map((axis) => axis.source))) }));
  }
  if (search.skipped.size) config.notes.push(say(data, "skipped", { count: search.skipped.size }));
  const platform = syntax.PLATFORMS.find(([pattern]) => has(pattern, text))?.[1];
  const isChosen = !has(syntax.WORDED_LINE, text);
  return { ...config, values, installed, isChosen, guessed, rivals, unread: findUnreadLine(data, rest), platform };
}

function findUnreadLine({ syntax, axes, python }, rest) {
  for (const pattern of [...axes, python].flatMap((axis) => axis.stated)) rest = rest.replace(new RegExp(pattern, "gim"), "");
  return quote(syntax, rest.match(new RegExp(syntax.WORDED_LINE, "m"))?.[0].trim() ?? "");
}

const canonicalName = (name) => name.toLowerCase().replace(/[-_.]+/g, "-");

// The twin of check/pasted/listings.py.
function readListings(syntax, text) {
  const versions = new Map();
  for (const [listing, pattern] of syntax.LISTINGS) {
    for (const match of matchAll(listing, text).flatMap((part) => (pattern ? matchAll(pattern, part[0]) : [part]))) {
      const [name, version] = match.slice(1).filter(Boolean);
      versions.set(canonicalName(name), (versions.get(canonicalName(name)) ?? new Set()).add(version));
    }
    text = rewrite([[listing, ""]], text);
  }
  return [versions, rewrite([[syntax.OTHER_LISTING_LINE, ""]], text)];
}

function labelVersion(axis, component, version) {
  const owner = axis.values.find((value) => value.name === version)?.package;
  return owner && owner.key !== component.key ? `${component.name} ${version}` : version;
}

function findMentions(syntax, axis, patterns, text) {
  const find = (pattern) => cleanMatches(syntax, axis, matchAll(pattern, text, "gim").map((match) => match[1]));
  return patterns.map(find).find((found) => found.length) ?? [];
}

async function findRecognizedValues(syntax, axis, text, search) {
  const matches = new Map();
  for (const value of axis.values) {
    matches.set(value.name, unique(await search.findAll(value.recognize, text)).slice(0, syntax.LIMITS.compared));
  }
  const allMatches = [...matches.values()].flat();
  const isLongest = (match) => !allMatches.some((other) => other !== match && other.includes(match));
  return [...matches.keys()].filter((name) => matches.get(name).some(isLongest));
}

function cleanMatches(syntax, axis, matches) {
  const cleaned = unique(matches).map((match) => {
    const text = match.slice(0, 200).replace(/^[ \n]+|[ \n]+$/g, "");
    const isKept = !axis.versions || axis.values.some((value) => value.name === text);
    return isKept ? text : text.match(syntax.LEADING_VERSION)?.[1];
  });
  return cleaned.filter(Boolean);
}

function uniqueValues(syntax, areVersions, values) {
  const candidates = unique(values).slice(0, syntax.LIMITS.compared);
  return candidates.filter((value) => !areVersions || !candidates.some((other) => isExtension(other, value)));
}
