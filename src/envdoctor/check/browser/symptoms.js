// The twin of _SymptomReader in check/readers/paste.py, and of check/pasted/stacks.py.
function normalizeFunctionName(syntax, name) {
  for (const rule of syntax.NAME_REWRITES) {
    for (let round = 0, before; round < syntax.REWRITE_ROUNDS && name !== before; round++) {
      before = name;
      name = rewrite([rule], name);
    }
  }
  return name;
}

function parseStacks(syntax, text) {
  const commonFunctions = [...syntax.RUNTIME_FUNCTIONS, syntax.COMMON_FRAME].join("|");
  const runtimeLibraries = [...syntax.RUNTIME_LIBRARIES, syntax.APPLE_RUNTIME].join("|");
  const stacks = [];
  for (const match of matchAll(syntax.FRAME_LINE, text).slice(0, syntax.MAX_FRAME_LINES)) {
    const [number, library, rest] = match.slice(1).filter((group) => group !== undefined);
    if (number === "0" || !stacks.length) stacks.push([]);
    const file = (rest.match(syntax.FROM_LIBRARY)?.[1] ?? library).split("/").at(-1);
    const name = normalizeFunctionName(syntax, rest.split(new RegExp(syntax.AFTER_NAME), 1)[0]);
    if (name.match(commonFunctions) || file.match(runtimeLibraries)) continue;
    if (name.match(syntax.UNNAMED_FRAME)) stacks.at(-1).push(file && `[${rewrite(syntax.LIBRARY_RULES, file)}]`);
    else stacks.at(-1).push(name.match(syntax.MANGLED_FRAME) ? "" : name);
  }
  return stacks;
}

function isSameStack(syntax, stack, measured) {
  const pasted = unique(stack).filter(Boolean);
  const [site] = measured;
  if (!pasted.slice(0, syntax.SITE_DEPTH).includes(site)) return false;
  if (pasted[0] === site && (site.includes("::") || pasted.length === 1 || measured.length === 1)) return true;
  return pasted.filter((name) => measured.includes(name)).length > 1;
}

async function readSymptoms(data, text, search) {
  const { syntax, findings } = data;
  const stacks = parseStacks(syntax, text);
  const site = stacks.find((stack) => stack[0])?.[0] ?? "";
  const signals = Object.keys(syntax.SIGNALS).filter((name) => has(syntax.SIGNALS[name], text));
  const exception = matchAll(syntax.EXCEPTION, text).at(-1)?.[1] ?? "";
  const agrees = ([shown, same]) => !has(shown, text) || has(same, text);

  async function compare({ shown, library, signs, hints, ...finding }) {
    if (Object.hasOwn(syntax.SIGNALS, shown.signal) && signals.length && !signals.includes(shown.signal)) return "other";
    if (stacks.some((stack) => finding.stacks.some((measured) => isSameStack(syntax, stack, measured)))) return "same";
    const isElsewhere = site.startsWith("[") ? library && library !== site : site && finding.stacks.some(([top]) => !top.startsWith("["));
    if (!isElsewhere && signs.some((sign) => sign.every(agrees))) return "same";
    if ((await search.findAll(shown.recognize, text)).length) return "recognized";
    if (isElsewhere) return "other";
    if (site && site === library) return "library";
    const isStart = exception && shown.summary.includes(exception.replace(/[. \u2026]+$/, ""));
    if (isStart || hints.some((hint) => has(hint, text))) return "alike";
    return finding.can_rule_out && !(stacks.length && shown.outcome === "crash") ? "other" : "unknown";
  }

  const likenesses = [];
  for (const finding of findings) likenesses.push(await compare(finding));
  const select = (wanted) => [...likenesses.keys()].filter((index) => likenesses[index] === wanted);
  const trace = stacks.length ? "stack" : signals.length ? "crash" : "error";
  const rank = (index) => (findings[index].shown.outcome === "crash") === (trace === "error");
  const failure = [signals[0], site].filter(Boolean).join(" in ") || exception;
  return {
    symptoms: [...select("same"), ...select("recognized").sort((a, b) => rank(a) - rank(b))],
    resembles: [...select("library"), ...select("alike")],
    trace,
    otherFailure: unique(likenesses).join() === "other" ? quote(syntax, failure) : "",
    notes: select("library").length ? [say(data, "same_library")] : [],
  };
}
