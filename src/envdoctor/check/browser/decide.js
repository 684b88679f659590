// envdoctor.judge(data, reading) -> the fields of `envdoctor check --json`. The twin of doctor/verdict.py.
//
// `data` is doctor_data.page_data(). A reading needs only `values`, axis -> text; read() in doctor-read.js makes a
// fuller one. The answer's `text` is the sentences to show, the verdict first; each of its `fixes` has its own `text`.
// The doctor*.js files may be loaded in any order.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});
  const installable = (cell) => cell.outcome !== "uninstallable";
  const platformOf = (data, cell) => data.settings[cell.setting].platform;
  const because = (finding) =>
    finding ? [`${finding.text}.`, finding.summary, finding.note, finding.fix].filter(Boolean) : [];

  function caveats(data, cell, given, installed) {
    const builds = [...given]
      .filter(
        ([position, text]) => cell.held?.[position] && ![cell.held[position], cell.values[position]].includes(text),
      )
      .map(([position, text]) => `${data.axes[position].name} ${cell.held[position]} (yours: ${text})`);
    const pins = doctor
      .otherPins(data, cell, installed)
      .map(([thing, version]) => `${thing.name} ${version} (yours: ${installed[thing.key]})`);
    return builds.length || pins.length ? [`It was measured with ${doctor.listOf([...builds, ...pins], "and")}.`] : [];
  }

  function measured(data, reading, cells, given, candidates, unread) {
    const live = candidates.filter(installable);
    const failing = live.filter(doctor.fails);
    const gaps = doctor.hasGaps(data, candidates, unread);
    const broken = failing.length === live.length && !gaps;
    const verdict = broken ? "broken" : failing.length || unread.length ? "depends" : "ok";
    const culprit = failing.find((cell) => reading.symptoms.includes(cell.finding)) ?? failing[0];
    const finding = data.findings[culprit?.finding]?.shown ?? null;
    const does = doctor.behaviour(data, live, unread, "unless");
    const uniform = verdict === "depends" && [0, live.length].includes(failing.length);
    const text = [`This configuration ${does}${uniform ? " wherever it was measured" : ""}.`];
    if (verdict === "depends" && unread.length) {
      text.push(
        `Not read: ${doctor.listOf(
          unread.map((position) => data.axes[position].name),
          "and",
        )}.`,
      );
      if (gaps) text.push("Some combinations were not measured.");
    }
    const sole = unread.length ? null : (culprit ?? live.at(-1));
    text.push(...because(finding), ...caveats(data, sole ?? live[0], given, reading.installed));
    return {
      verdict,
      cell: sole?.id ?? null,
      finding,
      fixes: doctor.fixes(data, cells, live, reading.installed),
      text,
    };
  }

  function byConfiguration(data, reading, cells, given) {
    let candidates = doctor.narrowed(data, cells, given);
    if (!candidates.length) return doctor.unmeasured(data, cells, given);
    if (!candidates.some(installable))
      return { text: ["This combination could not be installed, so it was not measured."] };
    let unread = [...data.axes.keys()].filter((position) => !given.has(position));
    const dated = datedAxis(data, reading, given);
    if (dated < 0) return measured(data, reading, cells, given, candidates, unread);
    const live = candidates.filter(installable);
    candidates = live.filter((cell) => !doctor.unmetPins(data, cell, reading.installed).length);
    if (!candidates.length) return { text: doctor.closestDate(data, live, dated, reading.installed) };
    unread = unread.filter((position) => position !== dated);
    return measured(data, reading, cells, given, candidates, unread);
  }

  // The position of an unread `as_of` axis that the reader's packages can stand for, or -1.
  function datedAxis(data, reading, given) {
    const has = ([thing]) =>
      thing.kind !== "python" && ![undefined, "not installed"].includes(reading.installed[thing.key]);
    return data.pins.some(has) ? data.axes.findIndex((axis, at) => axis.order === "time" && !given.has(at)) : -1;
  }

  function decide(data, reading, given) {
    if (!data.cells.length) return { text: ["No cell of this matrix has been measured."] };
    const suspects = reading.symptoms.map((index) => data.findings[index].shown);
    const trace = reading.trace ?? "error";
    if (!given.size && datedAxis(data, reading, given) < 0) {
      if (!suspects.length) return { text: ["Nothing that this matrix varies was read."] };
      const finding = suspects.find(({ outcome }) => (outcome === "crash") === (trace === "stack")) ?? suspects[0];
      const first = `The ${trace} matches a known failure. Whether it is yours depends on your configuration, which was not read.`;
      return { verdict: "depends", finding, text: [first, ...because(finding)] };
    }
    const cells = data.cells.filter((cell) => !reading.platform || platformOf(data, cell).startsWith(reading.platform));
    if (!cells.length) {
      const platforms = doctor.listOf(doctor.unique(data.cells.map((cell) => platformOf(data, cell))), "and");
      const there = byConfiguration(data, reading, data.cells, given).text[0];
      return { text: [`Nothing was measured on ${reading.platform}.`, `On ${platforms}: ${there}`] };
    }
    const answer = byConfiguration(data, reading, cells, given);
    if (!suspects.length) return answer;
    if (suspects.includes(answer.finding))
      return { ...answer, text: [...answer.text, `The pasted ${trace} matches this failure.`] };
    const [finding] = suspects;
    const first = `Same ${trace}, different configuration: it matches a failure that was measured elsewhere.`;
    const rest = answer.verdict ? [`As measured: ${answer.text[0]}`] : answer.text;
    const text = [first, `${finding.text}.`, ...rest];
    return { neighbours: answer.neighbours ?? [], finding: { ...finding, note: null, fix: null, link: null }, text };
  }

  function judge(data, partial) {
    const reading = { values: {}, installed: {}, symptoms: [], notes: [], ...partial };
    const texts = new Map(Object.entries(reading.values));
    const given = new Map(
      data.axes.flatMap(({ name }, position) => (texts.get(name) ? [[position, texts.get(name)]] : [])),
    );
    const values = Object.fromEntries([...given].map(([position, text]) => [data.axes[position].name, text]));
    const blank = {
      matrix: data.name,
      verdict: "unknown",
      values,
      cell: null,
      finding: null,
      fixes: [],
      neighbours: [],
    };
    const answer = { ...blank, ...decide(data, reading, given) };
    const unmatched =
      reading.trace && !reading.symptoms.length ? [`The pasted ${reading.trace} matches no known failure.`] : [];
    return { ...answer, text: [...answer.text, ...unmatched, ...reading.notes] };
  }

  Object.assign(doctor, { judge });
})();
