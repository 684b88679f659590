// The search in the table of tests. The page holds only its first rows.
const testSearch = byId("test-search");
const MAX_FOUND_TESTS = 100;
const TEST_TONES = { "✓": "pass", "✕": "fail" };

if (testSearch) {
  const body = byId("test-rows");
  const firstRows = [...body.rows];
  const makeRow = ([name, states]) =>
    make("tr", {}, make("th", { scope: "row" }, make("div", {}, name)), [...states].map((state) => make("td", { className: TEST_TONES[state] ?? "" }, state)));
  const say = (text) => body.replaceChildren(make("tr", {}, make("th", { scope: "row" }, make("div", {}, text))));
  testSearch.oninput = async () => {
    try {
      const rows = await load(data.tests);
      const found = rows.filter(([name]) => name.toLowerCase().includes(testSearch.value.trim().toLowerCase()));
      if (!testSearch.value.trim()) body.replaceChildren(...firstRows);
      else if (found.length) body.replaceChildren(...found.slice(0, MAX_FOUND_TESTS).map(makeRow));
      else say("No test has this name.");
    } catch (error) {
      say(error.message);
    }
  };
}
