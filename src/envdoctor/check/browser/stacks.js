// Finds the findings that pasted text matches.
// The twin of check/pasted/stacks.py, and of the matching in check/readers/paste.py.
(() => {
  "use strict";
  const doctor = (globalThis.envdoctor ??= {});

  // Remove the return type, arguments, template arguments and optimiser's suffixes from a demangled name.
  function normalizeFunctionName(syntax, name) {
    for (const [pattern, replacement] of syntax.nameRewrites) {
      for (let round = 0; round < syntax.rewriteRounds; round++) {
        const before = name;
        name = name.replace(new RegExp(pattern, "g"), () => replacement);
        if (name === before) break;
      }
    }
    return name;
  }

  // Return the significant frames of each stack in cleaned text, innermost first.
  function parseStacks(syntax, text) {
    const stacks = [];
    const insignificant = new RegExp(`${syntax.runtimeFunctions}|${syntax.insignificantFrame}`);
    const runtimeLibrary = new RegExp(syntax.runtimeLibraries);
    const matches = [...text.matchAll(new RegExp(syntax.frameLine, "gm"))];
    for (const match of matches.slice(0, syntax.maxFrameLines)) {
      const [number, library, rest] = match.slice(1).filter((group) => group !== undefined);
      if (number === "0" || !stacks.length) stacks.push([]);
      const path = rest.match(syntax.fromLibrary)?.[1] ?? library;
      const fileName = path.split("/").at(-1);
      const name = normalizeFunctionName(syntax, rest.split(new RegExp(syntax.afterName), 1)[0]);
      if (!insignificant.test(name) && !runtimeLibrary.test(fileName)) stacks.at(-1).push(name);
    }
    return stacks;
  }

  // Return whether two stacks show the same crash.
  function isSameStack(syntax, pasted, measured) {
    const [site] = measured;
    if (!pasted.slice(0, syntax.siteDepth).includes(site)) return false;
    if (pasted[0] === site && (site.includes("::") || pasted.length === 1 || measured.length === 1)) return true;
    return new Set(pasted.filter((name) => measured.includes(name))).size > 1;
  }

  // Return each "SomeError: message", without the parts that differ from machine to machine.
  function findErrorLines(syntax, text) {
    const errors = [];
    for (const [, kind, rest] of text.matchAll(new RegExp(syntax.errorLine, "gm"))) {
      const message = rest.replace(new RegExp(syntax.errorNoise, "gm"), "");
      if (message.length >= 8) errors.push(`${kind}: ${message}`);
    }
    return errors;
  }

  // Return the indexes of the findings that the text matches, and the kind of trace that it contains.
  function findSymptoms(data, text, search) {
    const stacks = parseStacks(data.syntax, text);
    const errors = findErrorLines(data.syntax, text);

    function matchesFinding(finding) {
      if (stacks.some((stack) => isSameStack(data.syntax, stack, finding.frames))) return true;
      if (finding.error !== null && errors.some((line) => line.startsWith(finding.error))) return true;
      return finding.recognize.some((pattern) => search.find(pattern).length);
    }

    const symptoms = [];
    for (const [index, finding] of data.findings.entries()) {
      if (matchesFinding(finding)) symptoms.push(index);
    }
    let trace = null;
    if (stacks.length) trace = "stack";
    else if (errors.length) trace = "error";
    return { symptoms, trace };
  }

  Object.assign(doctor, { findSymptoms });
})();
