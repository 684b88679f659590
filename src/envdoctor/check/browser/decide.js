// The twin of check/verdict/decide.py. It returns the fields of `envdoctor check --json`.
const EMPTY_ANSWER = { verdict: "unknown", cell: null, finding: null, fixes: [], neighbours: [], matched: false, differs_from: null };

function decide(data, config) {
  const given = new Map();
  for (const [position, axis] of data.axes.entries()) {
    const value = config.values.get(axis.name);
    if (value) given.set(position, value === "unset" && axis.values.every(({ name }) => name !== value) ? "none" : value);
  }
  const answer = decideVerdict(data, config, given);
  const [first, ...rest] = answer.text;
  const text = [first, ...explainFinding(data, answer.finding), ...rest, ...describeCell(data, answer)];
  text.push(...describeRivals(data, config, given), ...data.variations, ...config.notes);
  const isOpen = ["depends", "unknown"].includes(answer.verdict) || (config.unread && !answer.matched);
  const diagnose = data.cells.length && (isOpen || answer.differs_from) ? data.syntax.DIAGNOSE : null;
  if (diagnose) text.push(say(data, "diagnose"));
  const values = Object.fromEntries([...given].map(([position, value]) => [data.axes[position].name, value]));
  return { ...answer, matrix: data.name, values, text: unique(text), diagnose };
}

function decideVerdict(data, config, given) {
  if (!data.cells.length) return { ...EMPTY_ANSWER, text: [say(data, "no_cells")] };
  const own = data.cells.filter((cell) => data.settings[cell.setting].platform.startsWith(config.platform ?? ""));
  const cells = own.length ? own : data.cells;
  let answer = { ...EMPTY_ANSWER, ...decideByValues(data, config, cells, given) };
  if (!own.length) {
    const { platforms } = data;
    const first = say(data, "other_platform", { platform: config.platform, platforms, sentence: answer.text[0] });
    answer = { ...answer, verdict: "unknown", cell: null, text: [first, ...answer.text.slice(1)] };
  }
  if (config.symptoms.length) return addMatch(data, config, cells, given, answer);
  if (["ok", "broken"].includes(answer.verdict) && config.guessed.length) {
    answer = addDoubt(data, answer, say(data, "guessed", { axes: joinWords(data, config.guessed) }));
  }
  return config.unread ? addUnreadText(data, config, answer) : answer;
}

function addMatch(data, config, cells, given, answer) {
  const trace = config.trace === "stack" ? "stack" : "error";
  const possible = filterByValues(data, cells, selectMeasuredValues(data, cells, given));
  for (const index of config.symptoms) {
    const failing = possible.filter((cell) => cell.findings?.includes(index) && [null, cell.id].includes(answer.cell));
    if (!failing.length) continue;
    const finding = data.findings[index].shown;
    const fixes = answer.finding === finding && answer.fixes.length ? answer.fixes : findFixes(data, cells, failing);
    const verdict = !given.size && answer.verdict === "unknown" ? "depends" : answer.verdict;
    return { ...answer, verdict, finding, fixes, matched: true, text: [say(data, "match", { trace }), ...answer.text] };
  }
  const elsewhere = addDoubt(data, answer, say(data, "match_elsewhere", { trace }));
  return { ...elsewhere, cell: null, finding: removeAdvice(data.findings[config.symptoms[0]].shown), fixes: [] };
}

function addUnreadText(data, { otherFailure, resembles, trace, unread }, answer) {
  const verdict = answer.verdict === "ok" ? "unknown" : answer.verdict;
  if (otherFailure) {
    const { text } = addDoubt(data, answer, say(data, "no_match", { trace: trace === "error" ? "error" : "crash", failure: otherFailure }));
    return { ...answer, verdict, text: [text.slice(0, 2).join(" "), ...text.slice(2)] };
  }
  const sentence = resembles.length ? say(data, "resembles") : say(data, "not_understood", { line: unread });
  if (resembles.length && !answer.finding) {
    return { ...addDoubt(data, answer, sentence), verdict, finding: removeAdvice(data.findings[resembles[0]].shown) };
  }
  return answer.verdict === "ok" ? addDoubt(data, answer, sentence) : { ...answer, text: [...answer.text, sentence] };
}

function explainFinding(data, finding) {
  const ownFix = data.findings.find(({ shown }) => shown === finding)?.own_fix;
  return finding ? [`${finding.text}.`, finding.summary, finding.note, finding.fix, ownFix].filter(Boolean) : [];
}

function describeCell(data, answer) {
  const cell = data.cells.find(({ id }) => id === answer.cell);
  if (!cell) return [];
  const others = (cell.findings ?? []).map((index) => data.findings[index].shown).filter((shown) => answer.finding && shown !== answer.finding);
  const { failures } = data.syntax.LIMITS;
  const sentences = others.slice(0, failures).map(({ summary }) => say(data, "also_fails", { summary }));
  if (others.length > failures) sentences.push(say(data, "more_failures"));
  return [...sentences, ...(cell.notes ?? []).map((index) => data.notes[index])];
}

function describeRivals(data, config, given) {
  const sentences = [];
  for (const position of listUnreadAxes(data, given)) {
    const axis = data.axes[position].name;
    const values = config.rivals.get(axis) ?? [];
    if (values.length) sentences.push(say(data, "rivals", { axis, values: joinWords(data, values) }));
    sentences.push(...describeValues(data, data.cells, given, position, values));
  }
  return sentences;
}

const getPins = (data, cell) => data.settings[cell.setting].pins.map((index) => data.pins[index]);
const getYours = (config, pin) => config.installed.get(pin.package.key);
const describePin = (data, pin, config) => say(data, "yours", { name: pin.package.name, version: pin.version, yours: getYours(config, pin) });

// An answer without a verdict is "unknown".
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
