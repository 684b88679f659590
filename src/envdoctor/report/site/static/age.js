// Shows how old the results are. A page may be read long after it was written, so this is computed in the browser.
const DAY = 86_400_000;

function formatAge(timestamp) {
  const elapsed = Date.now() - Date.parse(timestamp);
  for (const [unit, size, minimum] of [["day", DAY, 2], ["hour", DAY / 24, 1], ["minute", 60_000, 1]]) {
    const number = Math.floor(elapsed / size);
    if (number >= minimum) return `${number} ${unit}${number === 1 ? "" : "s"} ago`;
  }
  return elapsed > -60_000 ? "just now" : null;
}

function showAges() {
  for (const time of document.querySelectorAll("time")) {
    time.title ||= time.textContent;
    time.textContent = formatAge(time.dateTime) ?? time.title;
  }
  const limit = document.documentElement.dataset.staleAfterDays * DAY;
  for (const notice of document.querySelectorAll("[data-stale-since]")) {
    notice.hidden = Date.now() - Date.parse(notice.dataset.staleSince) < limit;
    // Only recent results earn green.
    if (notice.hidden) continue;
    for (const green of notice.closest("li, header").querySelectorAll(".status.pass")) green.classList.replace("pass", "unknown");
  }
}

showAges();
setInterval(showAges, 60_000);
