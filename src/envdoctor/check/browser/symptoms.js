// The twin of check/readers/symptoms.py and check/pasted/stacks.py.
function normalizeFunctionName(syntax, name) {
  for (const rule of syntax.nameRewrites) {
    for (let round = 0, before; round < syntax.rewriteRounds && name !== before; round++) {
      before = name;
      name = rewrite([rule], name);
    }
  }
  return name;
}

function parseStacks(syntax, text) {
  const stacks = [];
  for (const match of matchAll(syntax.frameLine, text).slice(0, syntax.maxFrameLines)) {
    const [number, library, rest] = match.slice(1).filter((group) => group !== undefined);
    if (number === "0" || !stacks.length) stacks.push([]);
    const file = (rest.match(syntax.fromLibrary)?.[1] ?? library).split("/").at(-1);
    const name = normalizeFunctionName(syntax, rest.split(new RegExp(syntax.afterName), 1)[0]);
    if (name.match(syntax.commonFunctions) || file.match(syntax.runtimeLibraries)) continue;
    stacks.at(-1).push(name.match(syntax.unnamedFrame) ? "" : name);
  }
  return stacks;
}

function isSameStack(syntax, stack, measured) {
  const pasted = stack.filter(Boolean);
  const [site] = measured;
  if (!pasted.slice(0, syntax.siteDepth).includes(site)) return false;
  if (pasted[0] === site && (site.includes("::") || pasted.length === 1 || measured.length === 1)) return true;
  return unique(pasted.filter((name) => measured.includes(name))).length > 1;
}

const findLabel = (labels, text) => labels.find(([pattern]) => new RegExp(pattern, "m").test(text))?.[1] ?? null;

async function readSymptoms({ syntax, findings }, text, search) {
  const report = rewrite(syntax.descriptionRules, text);
  const words = rewrite(syntax.wordRules, rewrite(syntax.phraseRules, `\n${report}\n`).toLowerCase());
  const stacks = parseStacks(syntax, report);
  const printed = findLabel(syntax.traces, report);
  const isCrash = (finding) => finding.shown.outcome === "crash";
  const hasPhrase = (phrase) => words.includes(phrase);
  const hasOtherStack = (finding) => finding.stacks.length > 0 && stacks.some((stack) => stack[0]);

  function shows(finding) {
    if (stacks.some((stack) => finding.stacks.some((measured) => isSameStack(syntax, stack, measured)))) return true;
    return !hasOtherStack(finding) && finding.signs.some((sign) => sign.every(hasPhrase));
  }

  function rulesOut(finding) {
    return isCrash(finding) && stacks.length ? hasOtherStack(finding) : finding.can_rule_out;
  }

  const [shown, recognized, resembles] = [[], [], []];
  for (const [index, finding] of findings.entries()) {
    if (shows(finding)) shown.push(index);
    else if ((await search.findAll(finding.recognize, text)).length) recognized.push(index);
    else if (!hasOtherStack(finding) && finding.hints.some(hasPhrase)) resembles.push(index);
  }
  const rank = (index) => isCrash(findings[index]) !== ["stack", "crash"].includes(printed);
  recognized.sort((a, b) => rank(a) - rank(b));
  return {
    symptoms: [...shown, ...recognized],
    resembles,
    trace: printed ?? (new RegExp(syntax.trouble, "im").test(report) ? "problem" : null),
    isDistinct: printed && findings.length && findings.every(rulesOut) && !resembles.length,
  };
}
