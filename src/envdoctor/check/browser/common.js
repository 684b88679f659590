// Helpers for the scripts in this folder, which do the work of `envdoctor check` in the page.
// Each function is the twin of the Python function with its name, where the comments are.
// `data` comes from check/data/page.py, and has every sentence and pattern.
"use strict";

const unique = (items) => [...new Set(items)];
const matchAll = (pattern, text, flags = "gm") => [...text.matchAll(new RegExp(pattern, flags))];
const has = (pattern, text) => new RegExp(pattern, "m").test(text);
const quote = (syntax, text) => [...text.slice(0, 2 * syntax.LIMITS.quoted)].slice(0, syntax.LIMITS.quoted).join("");
const say = (data, key, values) => data.syntax.SENTENCES[key].replace(/\{(\w+)\}/g, (_, name) => values[name]);

function rewrite(rules, text) {
  for (const [pattern, replacement] of rules) text = text.replace(new RegExp(pattern, "gm"), replacement);
  return text;
}

function joinWords(data, items, conjunction = "and") {
  const kept = data.syntax.MAX_NAMED - 1;
  if (items.length > kept + 1) items = [...items.slice(0, kept), say(data, "more", { count: items.length - kept })];
  return items.length > 1 ? `${items.slice(0, -1).join(", ")} ${conjunction} ${items.at(-1)}` : items.join("");
}

function isExtension(text, value, separators = ".-+") {
  return text.length > value.length && text.startsWith(value) && separators.includes(text[value.length]);
}
