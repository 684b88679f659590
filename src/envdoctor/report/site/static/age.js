// A page is read long after it was written, so ages are worked out here.
const DAY = 86_400_000;

function ago(moment) {
  const elapsed = Date.now() - Date.parse(moment);
  for (const [unit, size, least] of [["day", DAY, 2], ["hour", DAY / 24, 1], ["minute", 60_000, 1]]) {
    const number = Math.floor(elapsed / size);
    if (number >= least) return `${number} ${unit}${number === 1 ? "" : "s"} ago`;
  }
  return elapsed > -60_000 ? "just now" : null;
}

function showAges() {
  for (const time of document.querySelectorAll("time")) {
    time.title ||= time.textContent;
    time.textContent = ago(time.dateTime) ?? time.title;
  }
  const limit = document.documentElement.dataset.staleAfterDays * DAY;
  for (const notice of document.querySelectorAll("[data-stale-since]")) {
    notice.hidden = Date.now() - Date.parse(notice.dataset.staleSince) < limit;
  }
}

showAges();
setInterval(showAges, 60_000);
