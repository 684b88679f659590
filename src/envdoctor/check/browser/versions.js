// Orders versions, to place one that was not measured among those that were. The twin of util/versions.py.
(() => {
  "use strict";
  const STAGES = { a: 0, alpha: 0, b: 1, beta: 1, c: 2, rc: 2, pre: 2, preview: 2 };
  const PEP_440 = new RegExp(
    "^v?(?:(\\d+)!)?(\\d+(?:\\.\\d+)*)(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?(\\d*))?" +
      "(?:-(\\d+)|[-_.]?(?:post|rev|r)[-_.]?(\\d*))?(?:[-_.]?dev[-_.]?(\\d*))?(?:\\+([a-z0-9]+(?:[-_.][a-z0-9]+)*))?$",
    "i",
  );
  const WITH_SUFFIX = /^(v?\d+(?:\.\d+)+(?:[-.]?(?:alpha|beta|rc|dev)[-.]?\d*)?)[-+~_]?(\w[\w.+~-]*)$/;

  function versionKey(text) {
    const suffixed = text.match(WITH_SUFFIX);
    const suffix = suffixed?.[2].replace(/[^A-Za-z0-9]+/g, ".").replace(/^\.|\.$/g, "");
    const parts = text.match(PEP_440) ?? (suffixed && `${suffixed[1]}+${suffix}`.match(PEP_440));
    if (!parts) return null;
    const [, epoch, release, stage, stageNumber, shortPost, post = shortPost, dev, local] = parts;
    const onlyDev = dev !== undefined && post === undefined;
    return [
      Number(epoch ?? 0),
      release
        .replace(/(\.0+)+$/, "")
        .split(".")
        .map(Number),
      stage ? [STAGES[stage.toLowerCase()], Number(stageNumber)] : [onlyDev ? -1 : 3],
      post === undefined ? -1 : Number(post),
      dev === undefined ? Infinity : Number(dev),
      (local?.toLowerCase().split(/[-_.]/) ?? []).map((part) => (/^\d+$/.test(part) ? [1, Number(part)] : [0, part])),
    ];
  }

  function debianKey(text) {
    const parts = text.match(/^(?=\d)(?:(\d+):)?([A-Za-z0-9.+:~-]+?)(?:-([A-Za-z0-9+.~]+))?$/);
    if (!parts || (parts[1] === undefined && parts[2].includes(":"))) return null;
    // A tilde sorts before the end, and letters before other characters.
    const weight = (character) => (character === "~" ? -1 : character.charCodeAt(0) + (/[A-Za-z]/.test(character) ? 0 : 256));
    const piece = ([, characters, digits]) => [[...[...characters].map(weight), 0], Number(digits)];
    const pieces = (part) => [...part.matchAll(/(\D*)(\d*)/g)].map(piece);
    return [Number(parts[1] ?? 0), pieces(parts[2]), pieces(parts[3] ?? "0")];
  }

  function timeKey(text) {
    if (!/^\d{4}-\d\d-\d\d($|[T ])/.test(text)) return null;
    const full = text.length === 10 ? `${text}T23:59:59` : text.replace(" ", "T");
    const timestamp = Date.parse(/(Z|[+-]\d\d:?\d\d)$/.test(full) ? full : `${full}Z`);
    return Number.isNaN(timestamp) ? null : timestamp;
  }

  // Compare two sort keys as Python compares tuples. The result is negative, zero or positive.
  function compareKeys(a, b) {
    if (!Array.isArray(a)) return a < b ? -1 : Number(a > b);
    for (let index = 0; index < Math.min(a.length, b.length); index++) {
      const difference = compareKeys(a[index], b[index]);
      if (difference) return difference;
    }
    return a.length - b.length;
  }

  // Return a key for compareKeys, or null if the text has no place in this order.
  const sortKey = (text, order) => ({ version: versionKey, debian: debianKey, time: timeKey })[order](text);
  Object.assign((globalThis.envdoctor ??= {}), { sortKey, compareKeys });
})();
