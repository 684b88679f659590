// Runs a matrix's own regular expressions, as compiled by check/data/regex_compiler.py. Unlike a RegExp, it can time out.
(() => {
  "use strict";
  const MILLISECONDS = 1000;
  const MAX_CHOICES = 3e6;
  const prepared = new WeakMap();
  // Tried once, and never again on this page: the reader may be typing.
  const tooSlow = new WeakSet();

  function prepare(program) {
    return program.map(([kind, a, b, c]) => {
      if (kind === "take") return { kind, a: new RegExp(a, b), b: 0, c };
      return { kind, a: kind === "look" ? prepare(a) : a, b, c };
    });
  }

  // The match that starts at `at`, as [end, group's start, group's end], or null.
  function attempt(steps, text, at, budget) {
    const choices = [];
    let [next, open, close] = [0, -1, -1];
    while (next < steps.length) {
      if (++budget.steps % 4096 === 0 && (Date.now() > budget.deadline || choices.length > MAX_CHOICES)) {
        throw new RangeError("too slow");
      }
      const { kind, a, b, c } = steps[next++];
      let holds = true;
      if (kind === "take") {
        a.lastIndex = at;
        holds = a.test(text);
        at = a.lastIndex;
      } else if (kind === "fork") {
        choices.push(b, at, open, close);
        next = a;
      } else if (kind === "look") holds = (at >= b && attempt(a, text, at - b, budget) !== null) === c;
      else if (kind === "jump") next = a;
      else if (kind === "open") open = at;
      else close = at;
      if (holds) continue;
      if (!choices.length) return null;
      [next, at, open, close] = choices.splice(-4);
    }
    return [at, open, close];
  }

  function scan(steps, text, budget) {
    const found = [];
    // The first character that a match needs lets the engine skip ahead.
    const first = steps.find((step) => step.kind !== "open");
    const start = first.kind === "take" ? new RegExp(first.a.source, first.a.flags.replace("y", "g")) : /(?:)/gu;
    for (let at = 0; at <= text.length;) {
      start.lastIndex = at;
      const candidate = start.exec(text);
      if (!candidate) break;
      at = candidate.index;
      const match = attempt(steps, text, at, budget);
      if (match) found.push(match[1] < 0 ? "" : text.slice(match[1], match[2]));
      at = Math.max(at + (text.codePointAt(at) > 0xffff ? 2 : 1), match ? match[0] : 0);
    }
    return found;
  }

  // `find` gives each match's first group, or the whole match; `skipped` lists the patterns that could not be run.
  function createRegexSearch(data, text) {
    const programs = new Map(data.programs);
    const budget = { steps: 0, deadline: Date.now() + MILLISECONDS };
    const skipped = new Set();
    function find(pattern) {
      const program = programs.get(pattern);
      if (program && !tooSlow.has(program) && Date.now() <= budget.deadline) {
        const began = Date.now();
        try {
          if (!prepared.has(program)) prepared.set(program, prepare(program));
          return scan(prepared.get(program), text, budget);
        } catch (error) {
          if (!(error instanceof RangeError)) throw error;
          if (Date.now() - began > text.length / 100) tooSlow.add(program);
        }
      }
      skipped.add(pattern);
      return [];
    }
    return { find, skipped };
  }

  Object.assign((globalThis.envdoctor ??= {}), { createRegexSearch });
})();
