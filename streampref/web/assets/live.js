// Keeps the report current without moving the reader's place in it.
const PAUSE_MS = 5000;

async function update() {
  const response = await fetch(location.origin + location.pathname);
  if (!response.ok) throw new Error(`status ${response.status}`);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const { id } of document.querySelectorAll("details[open]")) fresh.getElementById(id)?.setAttribute("open", "");
  for (const part of ["main", "#taken"]) document.querySelector(part).replaceWith(fresh.querySelector(part));
}

async function keepCurrent() {
  try {
    if (!document.hidden && getSelection().isCollapsed) await update();
  } catch (error) {
    const problem = document.getElementById("problem");
    problem.textContent = `The service does not answer (${error.message}), so this page is out of date.`;
    problem.hidden = false;
  }
  setTimeout(keepCurrent, PAUSE_MS);
}

setTimeout(keepCurrent, PAUSE_MS);
