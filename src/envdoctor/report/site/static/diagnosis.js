// A Copy button for each fix, and links that open the trial they name.
for (const fix of document.querySelectorAll("pre.fix")) fix.replaceWith(command(fix.textContent));

function openTrial(hash) {
  const trial = document.getElementById(hash.slice(1));
  if (trial?.matches(".trial")) trial.open = true;
}

openTrial(location.hash);
addEventListener("hashchange", () => openTrial(location.hash));
// A link to the trial that is already in the address changes nothing there.
for (const link of document.querySelectorAll('a[href^="#trial-"]')) link.onclick = () => openTrial(link.hash);
