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
