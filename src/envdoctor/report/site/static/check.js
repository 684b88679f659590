// The "Check your configuration" form. The scripts in check/browser/ read the paste and decide the verdict.
const pasteBox = byId("paste");
// `other` is the field for a value that is not in the list. The last option shows it.
const pickers = [...document.querySelectorAll("#check select")].map((select, position) => {
  const other = make("input", { type: "text", hidden: true, ariaLabel: "Your version", placeholder: "your version" });
  select.after(other);
  return { select, other, axis: data.order[position], values: data.values[position] };
});
// The CSS class and the heading of each verdict.
const VERDICT_STYLES = {
  ok: ["pass", "✓ Works"],
  broken: ["crash", "✕ Broken"],
  depends: ["fail", "It depends"],
  unknown: ["unknown", "? Not known"],
  matched: ["crash", "✕ Known failure"],
};
// This page's address, as a shell word.
const SOURCE = `'${location.href.split(/[?#]/)[0].replaceAll("'", "%27")}'`;

// Text between backticks is code.
const markCode = (text) => text.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part));

function renderAnswer(answer) {
  const [className, heading] = VERDICT_STYLES[answer.matched ? "matched" : answer.verdict];
  const [first, ...rest] = answer.text;
  const { finding } = answer;
  const values = Object.entries(answer.values);
  const fixes = answer.fixes.slice(0, 3).map((fix, position) =>
    make("div", { className: "remedy" },
      make("p", {}, make("strong", {}, position ? "Or:" : "Fix:"), " ", fix.text),
      fix.command && command(fix.command),
    ),
  );
  const renderSentence = (sentence) =>
    sentence === finding?.summary ? paragraph(sentence, "summary") : make("p", {}, markCode(sentence));
  const cell = answer.cell ?? answer.differs_from;
  const element = make("div", {},
    make("p", { className: `ruling ${className}` }, make("strong", {}, heading), " ", first),
    paragraph(pasteBox.value.trim() && values.length && `Read: ${described(values)}`, "quiet small"),
    fixes.length && make("div", { className: "remedies" }, fixes),
    rest.map(renderSentence),
    answer.diagnose && command(answer.diagnose.replace("SOURCE", () => SOURCE)),
    finding?.link && paragraph(make("a", { href: finding.link }, finding.link)),
    cell !== null && paragraph(make("a", { href: cellLink(cell) }, "See the measurement")),
  );
  element.dataset.verdict = answer.verdict;
  return element;
}

// Return the value of each axis on which the user has picked or typed one.
function getPickedValues() {
  const picked = new Map();
  for (const { select, other, axis, values } of pickers) {
    const value = other.hidden ? values[select.selectedIndex - 1] : other.value.trim();
    if (value) picked.set(axis, value);
  }
  return picked;
}

// An update is dropped if a newer one starts before it ends.
let latestAnswerUpdate = 0;

async function updateAnswer() {
  const update = ++latestAnswerUpdate;
  const picked = getPickedValues();
  const text = pasteBox.value.trim();
  let elements = [];
  let answer = null;
  if (picked.size || text) {
    try {
      const checkData = await load(data.doctor);
      const config = await readPaste(checkData, pasteBox.value, picked);
      answer = decide(checkData, text ? config : { ...config, notes: [] });
      elements = [renderAnswer(answer)];
    } catch (error) {
      elements = [paragraph(error.message, "notice")];
    }
  }
  if (update !== latestAnswerUpdate) return;
  byId("answer").replaceChildren(...elements);
  const values = new Map(Object.entries(answer?.values ?? {}));
  for (const { select, axis } of pickers) {
    select.options[0].text = values.has(axis) && !picked.has(axis) ? `${values.get(axis)} (pasted)` : "not sure";
  }
  chips.forEach((chip, position) => chip.classList.toggle("yours", data.ids[position] === answer?.cell));
}

for (const { select, other, axis, values } of pickers) {
  select.onchange = () => {
    const isOther = select.selectedIndex > values.length;
    choose({ [`my.${axis}`]: isOther ? "" : (values[select.selectedIndex - 1] ?? null) });
  };
  other.oninput = () => choose({ [`my.${axis}`]: other.value });
}

// A pasted value replaces an earlier pick. Text from which nothing is read replaces them all, because an answer
// for the picks would seem to be about the text. Pasted text is never put in the URL.
async function handlePaste() {
  const cleared = {};
  if (getPickedValues().size && pasteBox.value.trim()) {
    const config = await load(data.doctor).then((checkData) => readPaste(checkData, pasteBox.value)).catch(() => null);
    const isEmpty = config && !config.values.size && !config.symptoms.length && !config.otherFailure && !config.resembles.length;
    for (const { axis } of pickers) {
      if (isEmpty || config?.values.has(axis) || config?.rivals.has(axis)) cleared[`my.${axis}`] = null;
    }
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
  for (const { select, other, axis, values } of pickers) {
    const value = chosen.get(`my.${axis}`);
    // The field stays while the user types, also when the text so far is one of the values.
    other.hidden = value === null || (values.includes(value) && document.activeElement !== other);
    if (!other.hidden) other.value = value;
    select.selectedIndex = other.hidden ? values.indexOf(value) + 1 : values.length + 1;
  }
  const picks = JSON.stringify([...getPickedValues()]);
  if (picks !== previousPicks) updateAnswer();
  previousPicks = picks;
});
