// envdoctor.decide(data, config) returns the fields of `envdoctor check --json`.
// The twin of check/verdict/decide.py and check/verdict/configuration.py.
//
// `data` comes from check/data/page.py. `config` needs only `values`, which maps an axis's name to its value;
// readPaste() in paste.js returns a complete one. The scripts in this folder may be loaded in any order.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});
  const getPlatform = (data, cell) => data.settings[cell.setting].platform;

  // Return the answer of one matrix for the user's configuration.
  function decide(data, partialConfig) {
    const config = { values: {}, installed: {}, symptoms: [], notes: [], ...partialConfig };
    // A Map, because an axis may have a name such as "constructor".
    const valuesByName = new Map(Object.entries(config.values));
    const given = new Map();
    const values = [];
    for (const [position, axis] of data.axes.entries()) {
      const value = valuesByName.get(axis.name);
      if (!value) continue;
      given.set(position, value);
      values.push([axis.name, value]);
    }
    const answer = {
      matrix: data.name,
      verdict: "unknown",
      values: Object.fromEntries(values),
      cell: null,
      finding: null,
      fixes: [],
      neighbours: [],
      ...decideVerdict(data, config, given),
    };
    if (config.trace && !config.symptoms.length) {
      answer.text.push(`The pasted ${config.trace} matches no known failure.`);
    }
    answer.text.push(...config.notes);
    return answer;
  }

  function decideVerdict(data, config, given) {
    if (!data.cells.length) return { text: ["No cell of this matrix has been measured."] };
    const matched = config.symptoms.map((index) => data.findings[index].shown);
    const trace = config.trace ?? "error";
    if (!given.size && findDateAxis(data, config, given) === null) return decideByTrace(matched, trace);
    const cells = data.cells.filter((cell) => getPlatform(data, cell).startsWith(config.platform ?? ""));
    if (!cells.length) return describeOtherPlatforms(data, config, given);
    const answer = decideByValues(data, config, cells, given);
    if (!matched.length) return answer;
    if (matched.includes(answer.finding)) {
      return { ...answer, text: [...answer.text, `The pasted ${trace} matches this failure.`] };
    }
    return describeOtherConfiguration(answer, matched[0], trace);
  }

  // Return the answer when no value was read. A stack prefers a crash, and an error prefers any other finding.
  function decideByTrace(matched, trace) {
    if (!matched.length) return { text: ["Nothing that this matrix varies was read."] };
    const finding = matched.find(({ outcome }) => (outcome === "crash") === (trace === "stack")) ?? matched[0];
    const first = `The ${trace} matches a known failure. Whether it is yours depends on your configuration, which was not read.`;
    return { verdict: "depends", finding, text: [first, ...explainFinding(finding)] };
  }

  // Return the answer when nothing was measured on the user's platform.
  function describeOtherPlatforms(data, config, given) {
    const platforms = doctor.unique(data.cells.map((cell) => getPlatform(data, cell)));
    const measuredOn = doctor.joinWords(platforms, "and");
    const result = decideByValues(data, config, data.cells, given).text[0];
    return { text: [`Nothing was measured on ${config.platform}.`, `On ${measuredOn}: ${result}`] };
  }

  // Return the answer when the pasted trace matches a finding that the user's values do not.
  function describeOtherConfiguration(answer, finding, trace) {
    const text = [`Same ${trace}, different configuration: it matches a failure that was measured elsewhere.`];
    text.push(`${finding.text}.`);
    if (answer.verdict) text.push(`As measured: ${answer.text[0]}`);
    else text.push(...answer.text);
    // The finding's advice is for a configuration that this user does not have.
    const withoutAdvice = { ...finding, note: null, fix: null, link: null };
    return { finding: withoutAdvice, neighbours: answer.neighbours ?? [], text };
  }

  // Return the answer that `cells` give for the user's values.
  function decideByValues(data, config, cells, given) {
    let candidates = doctor.filterByValues(data, cells, given);
    if (!candidates.length) return doctor.describeUnmeasured(data, cells, given);
    const measured = doctor.filterInstallable(candidates);
    if (!measured.length) return { text: ["This combination could not be installed, so it was not measured."] };
    let unread = doctor.listUnreadAxes(data, given);
    const dateAxis = findDateAxis(data, config, given);
    if (dateAxis !== null) {
      candidates = measured.filter((cell) => !doctor.findUnmetPins(data, cell, config.installed).length);
      if (!candidates.length) return doctor.describeClosestDate(data, measured, dateAxis, config);
      unread = unread.filter((position) => position !== dateAxis);
    }
    return decideMeasured(data, config, cells, given, candidates, unread);
  }

  // Return the position of an unread `as_of` axis, if the user's packages can be compared in its place.
  function findDateAxis(data, config, given) {
    const has = (key) => ![undefined, "not installed"].includes(config.installed[key]);
    if (!data.pins.some(([component]) => component.kind !== "python" && has(component.key))) return null;
    return doctor.listUnreadAxes(data, given).find((position) => data.axes[position].order === "time") ?? null;
  }

  // Return the sentences that describe a finding.
  function explainFinding(finding) {
    if (!finding) return [];
    return [`${finding.text}.`, finding.summary, finding.note, finding.fix].filter(Boolean);
  }

  // Return the answer when the user's configuration could be any of `candidates`.
  function decideMeasured(data, config, cells, given, candidates, unread) {
    const measured = doctor.filterInstallable(candidates);
    const failing = measured.filter(doctor.isFailing);
    const gaps = doctor.hasGaps(data, candidates, unread);
    let verdict = "ok";
    if (failing.length === measured.length && !gaps) verdict = "broken";
    else if (failing.length || unread.length) verdict = "depends";

    const failingCell = failing.find((cell) => config.symptoms.includes(cell.finding)) ?? failing[0];
    const finding = data.findings[failingCell?.finding]?.shown ?? null;
    let userCell = null;
    if (!unread.length) userCell = failingCell ?? measured.at(-1);

    let behaviour = doctor.describeBehaviour(data, measured, unread, "unless");
    if (verdict === "depends" && [0, measured.length].includes(failing.length)) {
      behaviour += " wherever it was measured";
    }
    const text = [`This configuration ${behaviour}.`];
    if (verdict === "depends" && unread.length) {
      const names = unread.map((position) => data.axes[position].name);
      text.push(`Not read: ${doctor.joinWords(names, "and")}.`);
      if (gaps) text.push("Some combinations were not measured.");
    }
    text.push(...explainFinding(finding));
    text.push(...describeDifferences(data, userCell ?? measured[0], given, config));
    const fixes = doctor.fixes(data, cells, measured, config.installed);
    return { verdict, cell: userCell?.id ?? null, finding, fixes, text };
  }

  // Return a sentence about the versions in which the cell differs from the user's, if there are any.
  function describeDifferences(data, cell, given, config) {
    const differences = [];
    for (const [position, text] of given) {
      const version = doctor.getExactVersion(cell, position);
      if (version && text !== version && text !== cell.values[position]) {
        differences.push(`${data.axes[position].name} ${version} (yours: ${text})`);
      }
    }
    for (const [component, version] of doctor.findDifferentPins(data, cell, config.installed)) {
      differences.push(`${component.name} ${version} (yours: ${config.installed[component.key]})`);
    }
    if (!differences.length) return [];
    return [`It was measured with ${doctor.joinWords(differences, "and")}.`];
  }

  Object.assign(doctor, { decide });
})();
