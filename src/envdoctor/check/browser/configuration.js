// The twin of check/verdict/configuration.py. An answer without a verdict is "unknown".
const getPins = (data, cell) => data.settings[cell.setting].pins.map((index) => data.pins[index]);
const getYours = (config, pin) => config.installed.get(pin.package.key);
const describePin = (data, pin, config) => say(data, "yours", { name: pin.package.name, version: pin.version, yours: getYours(config, pin) });

function decideByValues(data, config, cells, given) {
  let unread = listUnreadAxes(data, given);
  const hasPackages = data.pins.some((pin) => pin.package.kind === "pip" && getYours(config, pin));
  let dates = unread.filter((position) => hasPackages && data.axes[position].is_date);
  if (data.axes.length && !given.size && !dates.length) return { text: [say(data, "nothing_read")] };
  const candidates = filterByValues(data, cells, given);
  if (!candidates.length) return describeUnmeasured(data, cells, given);
  let measured = filterInstallable(candidates);
  if (!measured.length) return { text: [say(data, "uninstallable")] };
  const conflicts = measured.map((cell) => getPins(data, cell).filter((pin) => isConflict(pin, config)).length);
  const fewest = conflicts.reduce((a, b) => Math.min(a, b));
  measured = measured.filter((_, position) => conflicts[position] === fewest);

  const failing = measured.filter(isFailing);
  const matching = failing.find((one) => one.findings?.some((index) => config.symptoms.includes(index)));
  const cell = matching ?? failing[0] ?? measured.at(-1);
  const isUniform = [0, measured.length].includes(failing.length);
  if (!isUniform) dates = [];
  if (matching || getPins(data, cell).every((pin) => !pin.dated || getYours(config, pin))) {
    unread = unread.filter((position) => !dates.includes(position));
  }
  let verdict = failing.length ? "broken" : cell.unconfirmed ? "unknown" : "ok";
  if (!isUniform || (unread.length && !matching)) verdict = "depends";
  const behaviour = describeBehaviour(data, measured, unread, "unless");
  const text = [say(data, isUniform && unread.length ? "does_so_far" : "does", { behaviour })];
  if (unread.length) text.push(say(data, "unread", { axes: joinWords(data, unread.map((position) => data.axes[position].label)) }));
  const finding = data.findings[cell.findings?.[0]]?.shown ?? null;
  let answer = { verdict, cell: unread.length ? null : cell.id, finding, fixes: findFixes(data, cells, measured), text };
  if (!matching) answer = requirePins(data, config, cell, dates, answer);
  return nameDifferences(data, config, given, cell, answer);
}

function addDoubt(data, answer, sentence) {
  let [first, ...rest] = answer.text;
  if (answer.verdict !== "unknown") first = say(data, "as_measured", { sentence: first });
  return { ...answer, verdict: "unknown", text: [sentence, first, ...rest] };
}

const removeAdvice = (finding) => ({ ...finding, note: null, fix: null, link: null, fixes: [] });

function isConflict(pin, config) {
  const yours = getYours(config, pin);
  if (!yours) return false;
  if (pin.named || pin.dated) return ![yours, yours.split("+")[0]].includes(pin.version);
  return !yours.split(" or ").every((one) => `${one}.`.startsWith(pin.series));
}

function requirePins(data, config, cell, dates, answer) {
  const conflicts = getPins(data, cell).filter((pin) => isConflict(pin, config));
  const unlisted = getPins(data, cell).filter((pin) => pin.named && !getYours(config, pin));
  let sentence;
  if (conflicts.length) {
    const differences = dates.map((position) => `${data.axes[position].name} ${cell.values[position]}`);
    differences.push(...conflicts.map((pin) => describePin(data, pin, config)));
    sentence = say(data, "other_versions", { differences: joinWords(data, differences) });
  } else if (unlisted.length && !config.isChosen) {
    sentence = say(data, "unlisted", { names: joinWords(data, unlisted.map((pin) => pin.package.name)) });
  } else return answer;
  if ([...conflicts, ...unlisted].some((pin) => pin.package.kind !== "python")) {
    answer = { ...answer, finding: answer.finding && removeAdvice(answer.finding), fixes: [] };
  }
  return { ...addDoubt(data, answer, sentence), cell: null };
}

function nameDifferences(data, config, given, cell, answer) {
  const differences = [];
  for (const [position, yours] of given) {
    const version = cell.held?.[position];
    if (version && yours !== version && yours !== cell.values[position]) {
      differences.push(say(data, "yours", { name: data.axes[position].name, version, yours }));
    }
  }
  const pins = getPins(data, cell).filter((pin) => ["pip", "python"].includes(pin.package.kind) || getYours(config, pin));
  const different = pins.filter((pin) => (getYours(config, pin) ?? pin.version) !== pin.version);
  differences.push(...different.map((pin) => describePin(data, pin, config)).filter((words) => !answer.text[0].includes(words)));
  if (differences.length) answer.text.push(say(data, "differences", { differences: joinWords(data, differences) }));
  const unlisted = pins.filter((pin) => !getYours(config, pin)).map((pin) => `${pin.package.name} ${pin.version}`);
  if (["ok", "broken"].includes(answer.verdict) && unlisted.length && !config.isChosen) {
    answer.text.push(say(data, "not_compared", { names: joinWords(data, unlisted) }));
  }
  const differs = answer.verdict !== "depends" && !isFailing(cell) && different.some((pin) => pin.package.kind === "pip");
  return { ...answer, differs_from: differs ? cell.id : null };
}
