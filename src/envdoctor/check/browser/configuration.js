// The twin of configuration.py and pins.py in check/verdict/. An answer without a verdict is "unknown".
const getPins = (data, cell) => data.settings[cell.setting].pins.map((index) => data.pins[index]);
const getYours = (config, pin) => config.installed.get(pin.package.key);

function findDifferentPins(data, cell, config) {
  return getPins(data, cell).filter((pin) => {
    const yours = getYours(config, pin) ?? pin.version;
    return yours !== pin.version && !(pin.same && `${yours}.`.startsWith(pin.same));
  });
}

function isOtherSeries(data, pin, yours) {
  if (`${yours}.`.startsWith(pin.series)) return false;
  return !pin.series.startsWith("0.") || makeSortKey(data, yours) > makeSortKey(data, pin.version);
}

function describePins(data, pins, config) {
  return pins.map((pin) => say(data, "yours", { name: pin.package.name, version: pin.version, yours: getYours(config, pin) }));
}

function decideByValues(data, config, cells, given) {
  let unread = listUnreadAxes(data, given);
  const hasPackages = data.pins.some((pin) => pin.package.kind === "pip" && getYours(config, pin));
  const date = unread.find((position) => hasPackages && data.axes[position].is_date);
  if (data.axes.length && !given.size && date === undefined) return { text: [say(data, "nothing_read")] };
  const candidates = filterByValues(data, cells, given);
  if (!candidates.length) return describeUnmeasured(data, cells, given);
  let measured = filterInstallable(candidates);
  if (!measured.length) return { text: [say(data, "uninstallable")] };
  if (date !== undefined) {
    const countOthers = (cell) => findOtherDatedPins(data, cell, config).length;
    const closest = measured.reduce((best, cell) => (countOthers(cell) <= countOthers(best) ? cell : best));
    measured = measured.filter((cell) => !countOthers(cell));
    if (!measured.length) return describeClosestDate(data, config, closest, date);
    if (measured.every((cell) => isDateCertain(data, cell, config))) unread = unread.filter((other) => other !== date);
  }
  return decideMeasured(data, config, cells, given, measured, unread);
}

const findOtherDatedPins = (data, cell, config) => findDifferentPins(data, cell, config).filter((pin) => pin.dated);

function isDateCertain(data, cell, config) {
  const dated = getPins(data, cell).filter((pin) => pin.dated);
  const listed = dated.filter((pin) => getYours(config, pin));
  return listed.length === dated.length || (listed.length > 0 && hasSymptom(cell, config));
}

function describeClosestDate(data, config, cell, position) {
  const closest = say(data, "closest_date", {
    axis: data.axes[position].name,
    value: cell.values[position],
    behaviour: describeBehaviour(data, [cell], [], "when"),
    differences: joinWords(data, describePins(data, findOtherDatedPins(data, cell, config), config)),
  });
  return { text: [say(data, "no_date"), closest], differs_from: isFailing(cell) ? null : cell.id };
}

function decideMeasured(data, config, cells, given, measured, unread) {
  const failing = measured.filter(isFailing);
  const cell = failing.find((one) => hasSymptom(one, config)) ?? failing[0] ?? measured.at(-1);
  const gaps = hasGaps(data, cell, unread);
  let verdict = "ok";
  if (failing.length === measured.length && !gaps && !unread.some((at) => data.axes[at].is_date)) verdict = "broken";
  else if (failing.length || unread.length) verdict = "depends";
  else if (cell.unconfirmed) verdict = "unknown";

  const isUniform = verdict === "depends" && [0, measured.length].includes(failing.length);
  const behaviour = describeBehaviour(data, measured, unread, "unless");
  const text = [say(data, isUniform ? "does_so_far" : "does", { behaviour })];
  if (verdict === "depends" && unread.length) {
    text.push(say(data, "unread", { axes: nameAxes(data, unread) }));
    if (gaps) text.push(say(data, "gaps"));
  }
  const finding = data.findings[cell.finding]?.shown ?? null;
  const fixes = findFixes(data, cells, measured);
  return compareLock(data, config, given, cell, { verdict, cell: unread.length ? null : cell.id, finding, fixes, text });
}

function compareLock(data, config, given, cell, answer) {
  const pins = findDifferentPins(data, cell, config);
  let major = [];
  if (answer.verdict !== "depends" && !hasSymptom(cell, config)) {
    major = pins.filter((pin) => isOtherSeries(data, pin, getYours(config, pin)));
  }
  if (major.length) {
    const lead = say(data, "other_series", { differences: joinWords(data, describePins(data, major, config)) });
    answer = { text: [lead, say(data, "as_measured", { sentence: answer.text[0] })] };
  }

  const differences = [];
  for (const [position, yours] of given) {
    const version = cell.held?.[position];
    if (version && yours !== version && yours !== cell.values[position]) {
      differences.push(say(data, "yours", { name: data.axes[position].name, version, yours }));
    }
  }
  differences.push(...describePins(data, pins.filter((pin) => !major.includes(pin)), config));
  if (differences.length) answer.text.push(say(data, "differences", { differences: joinWords(data, differences) }));
  const isPip = (pin) => pin.package.kind === "pip";
  const unlisted = getPins(data, cell).filter((pin) => isPip(pin) && !getYours(config, pin));
  if (answer.verdict === "ok" && config.installed.size && unlisted.length) {
    answer.text.push(say(data, "not_compared", { names: joinWords(data, unlisted.map((pin) => pin.package.name)) }));
  }
  const canDiagnose = answer.verdict !== "depends" && !isFailing(cell) && pins.some(isPip);
  return { ...answer, differs_from: canDiagnose ? cell.id : null };
}

const hasSymptom = (cell, config) => listFindings(cell).some((index) => config.symptoms.includes(index));
