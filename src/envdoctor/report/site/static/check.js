// "Check your configuration". The reading and the judging are doctor*.js's.
const pasteBox = byId("paste");
const pickers = [...document.querySelectorAll("#check select")].map((select, at) => ({ select, axis: data.order[at], values: data.values[at] }));
const RULINGS = {
  ok: ["pass", "✓ Works"],
  broken: ["crash", "✕ Broken"],
  depends: ["fail", "It depends"],
  unknown: ["unknown", "? Not known"],
};

function answerOf(answer) {
  const [tone, heading] = RULINGS[answer.verdict];
  const [first, ...rest] = answer.text;
  const values = Object.entries(answer.values);
  const fixes = answer.fixes.slice(0, 3).map((fix) =>
    make("div", { className: "remedy" }, paragraph(`→ ${fix.text}`), fix.command && command(fix.command)),
  );
  const shown = make("div", {},
    make("p", { className: `ruling ${tone}` }, make("strong", {}, heading), " ", first),
    paragraph(pasteBox.value.trim() && values.length && `Read: ${described(values)}`, "quiet small"),
    fixes.length && make("div", { className: "remedies" }, fixes),
    rest.map((sentence) => paragraph(sentence, sentence === answer.finding?.summary ? "summary" : "")),
    answer.cell !== null && paragraph(make("a", { href: cellLink(answer.cell) }, "See the measurement")),
  );
  shown.dataset.verdict = answer.verdict;
  return shown;
}

let asked = 0;

async function answerReader() {
  const question = ++asked;
  const picked = pickers.filter(({ select }) => select.selectedIndex > 0).map(({ select, axis, values }) => [axis, values[select.selectedIndex - 1]]);
  let [shown, answer, read] = [[], null, new Map()];
  if (picked.length || pasteBox.value.trim()) {
    try {
      const guide = await load(data.doctor);
      if (question !== asked) return;
      const reading = pasteBox.value.trim() ? envdoctor.read(guide, pasteBox.value) : { values: {} };
      read = new Map(Object.entries(reading.values));
      answer = envdoctor.judge(guide, { ...reading, values: Object.fromEntries([...read, ...picked]) });
      shown = [answerOf(answer)];
    } catch (error) {
      shown = [paragraph(error.message, "notice")];
    }
  }
  byId("answer").replaceChildren(...shown);
  for (const { select, axis } of pickers) select.options[0].text = read.has(axis) ? `${read.get(axis)} (pasted)` : "not sure";
  chips.forEach((chip, position) => chip.classList.toggle("yours", data.ids[position] === answer?.cell));
}

for (const { select, axis, values } of pickers) {
  select.onchange = () => choose({ [`my.${axis}`]: values[select.selectedIndex - 1] ?? null });
}

// What was pasted says more than an earlier pick, and is never put in the URL.
async function readPaste() {
  const guide = await load(data.doctor).catch(() => null);
  const read = guide && pickers.some(({ select }) => select.selectedIndex > 0) ? envdoctor.read(guide, pasteBox.value).values : {};
  choose(Object.fromEntries(Object.keys(read).map((axis) => [`my.${axis}`, null])));
  answerReader();
}

let typing;
pasteBox.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(readPaste, 120);
};

let answered = null;
follow((chosen) => {
  for (const { select, axis, values } of pickers) select.selectedIndex = values.indexOf(chosen.get(`my.${axis}`)) + 1;
  const picks = pickers.map(({ select }) => select.selectedIndex).join();
  if (picks !== answered) answerReader();
  answered = picks;
});
