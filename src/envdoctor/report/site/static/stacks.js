// The stacks in a cell's dialog. page.py writes their data.
const MAX_RUNTIME_FRAMES = 3;
const OPEN_THREADS = 4;

function frameItem([name, place, source, runtime]) {
  return make("li", { className: runtime ? "quiet" : "" },
    name, place && make("span", { className: "quiet" }, ` ${place}`), source && make("div", { className: "source" }, source));
}

// A long run of the runtime's frames is folded, so that the program's own stand out.
function frameList(frames) {
  if (!frames?.length) return null;
  const runs = [];
  for (const frame of frames) {
    if (runs.at(-1)?.[0][3] === frame[3]) runs.at(-1).push(frame);
    else runs.push([frame]);
  }
  const items = runs.flatMap((run) => {
    if (!run[0][3] || run.length <= MAX_RUNTIME_FRAMES) return run.map(frameItem);
    const title = `${run[0][0]} and ${run.length - 1} more frames of the runtime`;
    return make("li", { className: "quiet" }, collapsible(title, make("ul", {}, run.map(frameItem))));
  });
  return make("ul", { className: "frames calls", tabIndex: 0 }, items);
}

// The first thread is the one whose stacks are shown above.
function threadItem({ title, stack: frames, pythonStack }, index) {
  const lists = [frameList(pythonStack), frameList(frames)].filter(Boolean);
  const open = index > 0 && index < OPEN_THREADS && [...pythonStack, ...frames].some(([, , source]) => source);
  return Object.assign(collapsible(title, ...(lists.length ? lists : [paragraph("No stack was read.", "quiet")])), { open });
}

function stackSections(cell) {
  const exceptions = (cell.exceptions ?? []).map((text, index) => paragraph(index ? `Caused by: ${text}` : text, "lead"));
  return [
    section("Exceptions", exceptions),
    section(exceptions.length ? "Stack of the last cause" : "Stack", frameList(cell.stack) ?? stack(cell.frames)),
    section("Python stack", frameList(cell.pythonStack) ?? stack(cell.pythonFrames)),
    section("Threads at the deadline", (cell.threads ?? []).map(threadItem)),
  ];
}
