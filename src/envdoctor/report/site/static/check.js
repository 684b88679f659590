// The "Check your configuration" form. The scripts in check/browser/ read the paste and decide the verdict.
const pasteBox = byId("paste");
const pickers = [...document.querySelectorAll("#check select")].map((select, position) => ({
  select,
  axis: data.order[position],
  values: data.values[position],
}));
// The CSS class and the heading of each verdict.
const VERDICT_STYLES = {
  ok: ["pass", "✓ Works"],
  broken: ["crash", "✕ Broken"],
  depends: ["fail", "It depends"],
  unknown: ["unknown", "? Not known"],
};

function renderAnswer(answer) {
  const [className, heading] = VERDICT_STYLES[answer.verdict];
  const [first, ...rest] = answer.text;
  const values = Object.entries(answer.values);
  const fixes = answer.fixes.slice(0, 3).map((fix) =>
    make("div", { className: "remedy" }, paragraph(`→ ${fix.text}`), fix.command && command(fix.command)),
  );
  const element = make("div", {},
    make("p", { className: `ruling ${className}` }, make("strong", {}, heading), " ", first),
    paragraph(pasteBox.value.trim() && values.length && `Read: ${described(values)}`, "quiet small"),
    fixes.length && make("div", { className: "remedies" }, fixes),
    rest.map((sentence) => paragraph(sentence, sentence === answer.finding?.summary ? "summary" : "")),
    answer.cell !== null && paragraph(make("a", { href: cellLink(answer.cell) }, "See the measurement")),
  );
  element.dataset.verdict = answer.verdict;
  return element;
}

// Return [axis, value] for each axis on which the user has picked a value.
function getPickedValues() {
  const picked = [];
  for (const { select, axis, values } of pickers) {
    if (select.selectedIndex > 0) picked.push([axis, values[select.selectedIndex - 1]]);
  }
  return picked;
}

// An update is dropped if a newer one starts while the data is loading.
let latestAnswerUpdate = 0;

async function updateAnswer() {
  const update = ++latestAnswerUpdate;
  const picked = getPickedValues();
  let elements = [];
  let answer = null;
  let pastedValues = new Map();
  if (picked.length || pasteBox.value.trim()) {
    try {
      const checkData = await load(data.doctor);
      if (update !== latestAnswerUpdate) return;
      const config = pasteBox.value.trim() ? envdoctor.readPaste(checkData, pasteBox.value) : { values: {} };
      pastedValues = new Map(Object.entries(config.values));
      answer = envdoctor.decide(checkData, { ...config, values: Object.fromEntries([...pastedValues, ...picked]) });
      elements = [renderAnswer(answer)];
    } catch (error) {
      elements = [paragraph(error.message, "notice")];
    }
  }
  byId("answer").replaceChildren(...elements);
  for (const { select, axis } of pickers) {
    select.options[0].text = pastedValues.has(axis) ? `${pastedValues.get(axis)} (pasted)` : "not sure";
  }
  chips.forEach((chip, position) => chip.classList.toggle("yours", data.ids[position] === answer?.cell));
}

for (const { select, axis, values } of pickers) {
  select.onchange = () => choose({ [`my.${axis}`]: values[select.selectedIndex - 1] ?? null });
}

// A pasted value replaces an earlier pick. Pasted text is never put in the URL.
async function handlePaste() {
  const checkData = await load(data.doctor).catch(() => null);
  const cleared = {};
  if (checkData && getPickedValues().length) {
    for (const axis of Object.keys(envdoctor.readPaste(checkData, pasteBox.value).values)) cleared[`my.${axis}`] = null;
  }
  choose(cleared);
  updateAnswer();
}

let typingTimer;
pasteBox.oninput = () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(handlePaste, 120);
};

let previousPicks = null;
follow((chosen) => {
  for (const { select, axis, values } of pickers) select.selectedIndex = values.indexOf(chosen.get(`my.${axis}`)) + 1;
  const picks = pickers.map(({ select }) => select.selectedIndex).join();
  if (picks !== previousPicks) updateAnswer();
  previousPicks = picks;
});
