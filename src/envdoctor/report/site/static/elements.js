// Helpers for a matrix's page and for a diagnosis's.

// Create an element. Strings become text nodes, never HTML, and empty children are skipped.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

// Return a shell command with a Copy button.
function command(text) {
  const code = make("code", {}, text);
  const button = make("button", { type: "button" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // Pages served over plain http have no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  return make("div", { className: "command" }, code, button);
}
