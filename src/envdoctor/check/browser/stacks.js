// Which findings pasted text shows. The twin of evidence/backtraces.py and of `symptoms` in doctor/paste.py.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});

  function functionName(syntax, name) {
    for (const [pattern, replacement] of syntax.nameRewrites) {
      for (let round = 0, before = null; round < syntax.rewriteRounds && name !== before; round++) {
        before = name;
        name = name.replace(new RegExp(pattern, "g"), () => replacement);
      }
    }
    return name;
  }

  function pastedFrames(syntax, text) {
    const stacks = [];
    const dull = new RegExp(`${syntax.runtimeFunctions}|${syntax.untelling}`);
    const runtimeLibrary = new RegExp(syntax.runtimeLibraries);
    for (const match of [...text.matchAll(new RegExp(syntax.frameLine, "gm"))].slice(0, syntax.mostLines)) {
      const [number, beside, rest] = match.slice(1).filter((group) => group !== undefined);
      if (number === "0" || !stacks.length) stacks.push([]);
      const library = (rest.match(syntax.fromLibrary)?.[1] ?? beside).split("/").at(-1);
      const name = functionName(syntax, rest.split(new RegExp(syntax.afterName), 1)[0]);
      if (!dull.test(name) && !runtimeLibrary.test(library)) stacks.at(-1).push(name);
    }
    return stacks;
  }

  function sameStack(syntax, pasted, measured) {
    const [site] = measured;
    if (!pasted.slice(0, syntax.siteDepth).includes(site)) return false;
    const alone = pasted[0] === site && (site.includes("::") || pasted.length === 1 || measured.length === 1);
    return alone || new Set(pasted.filter((name) => measured.includes(name))).size > 1;
  }

  function errorLines(syntax, text) {
    return [...text.matchAll(new RegExp(syntax.errorLine, "gm"))]
      .map(([, kind, rest]) => [kind, rest.replace(new RegExp(syntax.errorNoise, "gm"), "")])
      .filter(([, message]) => message.length >= 8)
      .map(([kind, message]) => `${kind}: ${message}`);
  }

  function symptoms(data, text, search) {
    const stacks = pastedFrames(data.syntax, text);
    const errors = errorLines(data.syntax, text);
    const shows = (finding) =>
      stacks.some((stack) => sameStack(data.syntax, stack, finding.frames)) ||
      (finding.error !== null && errors.some((line) => line.startsWith(finding.error))) ||
      finding.recognize.some((pattern) => search.find(pattern).length);
    return {
      symptoms: data.findings.flatMap((finding, index) => (shows(finding) ? [index] : [])),
      trace: stacks.length ? "stack" : errors.length ? "error" : null,
    };
  }

  Object.assign(doctor, { symptoms, pastedFrames });
})();
