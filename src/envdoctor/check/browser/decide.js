// The twin of check/verdict/decide.py. It returns the fields of `envdoctor check --json`.
const EMPTY_ANSWER = {
  verdict: "unknown",
  cell: null,
  finding: null,
  fixes: [],
  neighbours: [],
  matched: false,
  differs_from: null,
  diagnose: null,
};

function decide(data, config) {
  const given = new Map();
  for (const [position, { name }] of data.axes.entries()) {
    if (config.values.get(name)) given.set(position, config.values.get(name));
  }
  const answer = decideVerdict(data, config, given);
  const [first, ...rest] = answer.text;
  const text = [first, ...explainFinding(data, answer.finding), ...rest, ...describeCell(data, answer)];
  text.push(...describeRivals(data, config, given), ...data.variations, ...config.notes);
  if (answer.differs_from) text.push(say(data, "diagnose"));
  const values = Object.fromEntries([...given].map(([position, value]) => [data.axes[position].name, value]));
  return { ...answer, matrix: data.name, values, text: unique(text) };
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
  if (config.trace) return addTrouble(data, config, answer);
  if (answer.verdict !== "ok" || !config.mentioned.length) return answer;
  return putFirst(data, answer, say(data, "mentioned", { axes: joinWords(data, config.mentioned) }));
}

function putFirst(data, answer, sentence) {
  let [first, ...rest] = answer.text;
  if (answer.verdict !== "unknown") first = say(data, "as_measured", { sentence: first });
  return { ...answer, verdict: answer.verdict === "ok" ? "unknown" : answer.verdict, text: [sentence, first, ...rest] };
}

function addMatch(data, config, cells, given, answer) {
  const trace = config.trace === "stack" ? "stack" : "error";
  const possible = filterByValues(data, cells, selectMeasuredValues(data, cells, given));
  for (const index of config.symptoms) {
    const failing = possible.filter((cell) => listFindings(cell).includes(index) && [null, cell.id].includes(answer.cell));
    if (!failing.length) continue;
    const finding = data.findings[index].shown;
    const fixes = answer.finding === finding && answer.fixes.length ? answer.fixes : findFixes(data, cells, failing);
    const verdict = !given.size && answer.verdict === "unknown" ? "depends" : answer.verdict;
    return { ...answer, verdict, finding, fixes, matched: true, text: [say(data, "match", { trace }), ...answer.text] };
  }
  const elsewhere = putFirst(data, answer, say(data, "match_elsewhere", { trace }));
  return { ...elsewhere, verdict: "unknown", cell: null, finding: removeAdvice(data, config.symptoms[0]), fixes: [] };
}

function addTrouble(data, { isDistinct, resembles, trace }, answer) {
  if (isDistinct) {
    answer = putFirst(data, answer, say(data, "no_match", { trace: trace === "error" ? "error" : "crash" }));
    return { ...answer, text: [answer.text.slice(0, 2).join(" "), ...answer.text.slice(2)] };
  }
  const sentence = say(data, resembles.length ? "resembles" : "not_comparable");
  if (answer.finding) return { ...answer, text: [...answer.text, sentence] };
  return { ...putFirst(data, answer, sentence), finding: resembles.length ? removeAdvice(data, resembles[0]) : null };
}

const removeAdvice = (data, index) => ({ ...data.findings[index].shown, note: null, fix: null, link: null });

const listFindings = (cell) => (cell.finding === undefined ? [] : [cell.finding, ...(cell.other_findings ?? [])]);

function explainFinding(data, finding) {
  const ownFix = data.findings.find(({ shown }) => shown === finding)?.own_fix;
  return finding ? [`${finding.text}.`, finding.summary, finding.note, finding.fix, ownFix].filter(Boolean) : [];
}

function describeCell(data, answer) {
  const cell = data.cells.find(({ id }) => id === answer.cell);
  if (!cell) return [];
  const others = listFindings(cell).map((index) => data.findings[index].shown).filter((shown) => answer.finding && shown !== answer.finding);
  const { failures } = data.syntax.limits;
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
