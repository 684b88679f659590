// Runs a matrix's own regular expressions in a Worker, which can be stopped. They share one time limit.
class RegexSearch {
  static MILLISECONDS = 2000;
  static WORKER = `onmessage = ({ data: [source, flags, text] }) => {
    try {
      postMessage(Array.from(text.matchAll(new RegExp(source, flags)), (match) => match[match.length > 1 ? 1 : 0] ?? ""));
    } catch {
      postMessage(null);
    }
  };`;

  // The patterns that are invalid or too slow.
  skipped = new Set();
  #millisecondsLeft = RegexSearch.MILLISECONDS;
  #patterns;
  #worker;
  #url;

  constructor(data) {
    this.#patterns = new Map(data.patterns);
  }

  // Return the first group of each match of each pattern, or the whole match if the pattern has no group.
  async findAll(patterns, text) {
    let matches = [];
    for (const pattern of patterns) {
      const regExp = this.#patterns.get(pattern);
      const found = regExp && this.#millisecondsLeft > 0 ? await this.#run([...regExp, text]) : null;
      if (found) matches = matches.concat(found);
      else this.skipped.add(pattern);
    }
    return matches;
  }

  async #run(job) {
    this.#url ??= URL.createObjectURL(new Blob([RegexSearch.WORKER], { type: "text/javascript" }));
    this.#worker ??= new Worker(this.#url);
    const started = Date.now();
    let timer;
    const found = await new Promise((resolve) => {
      timer = setTimeout(() => resolve(null), this.#millisecondsLeft + 1);
      this.#worker.onmessage = (event) => resolve(event.data);
      this.#worker.postMessage(job);
    });
    clearTimeout(timer);
    this.#millisecondsLeft -= Date.now() - started;
    return found;
  }

  stop() {
    this.#worker?.terminate();
    URL.revokeObjectURL(this.#url);
  }
}
