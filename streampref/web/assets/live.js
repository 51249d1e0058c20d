// Keeps the report current without moving the reader's place, focus or selection, and says when it is not.
const PAUSE_MS = 5000;
const PATIENCE_MS = 10000;
const OLD_MS = PAUSE_MS + PATIENCE_MS;

let heardAt = Date.now();
let heldSince = null;
let waiting = false;

const timeOf = (moment) => `${new Date(moment).toISOString().slice(11, 19)} UTC`;

function warn(text) {
  const notice = document.getElementById("stale");
  if (notice.textContent !== text) notice.textContent = text;
  notice.hidden = !text;
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

// Makes `old` like `fresh`, touching only what differs. Returns false if a selection held some of it back.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return true;
  if (old instanceof Text) {
    old.data = fresh.data;
    return true;
  }
  // A card is held whole, so that a name never stands beside another's figures.
  if (old.matches(".card") && isSelected(old)) return false;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  return patchChildren(old, fresh);
}

// Elements are matched by id, or else by their order. Those that stay are not moved, which would take their focus.
function patchChildren(old, fresh) {
  const keyOf = (element) => element.id || element.tagName;
  const unmatched = Map.groupBy(old.children, keyOf);
  const matches = new Map([...fresh.children].map((element) => [element, unmatched.get(keyOf(element))?.shift()]));
  for (const element of [...unmatched.values()].flat()) element.remove();
  let next = old.firstChild;
  let whole = true;
  const dropNext = () => {
    const dropped = next;
    next = next.nextSibling;
    dropped.remove();
  };
  for (const node of [...fresh.childNodes]) {
    const kept = node instanceof Text && next instanceof Text ? next : matches.get(node);
    while (kept instanceof Element && next instanceof Text) dropNext();
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) whole = patch(kept, node) && whole;
  }
  while (next) dropNext();
  return whole;
}

async function download() {
  const request = new AbortController();
  const timer = setTimeout(() => request.abort(new Error(`nothing for ${PATIENCE_MS / 1000} s`)), PATIENCE_MS);
  try {
    const response = await fetch(location.origin + location.pathname, { signal: request.signal });
    if (!response.ok) throw new Error(`status ${response.status}`);
    return new DOMParser().parseFromString(await response.text(), "text/html");
  } finally {
    clearTimeout(timer);
  }
}

async function keepCurrent() {
  if (waiting || document.hidden) return;
  waiting = true;
  // As after a sleep, or in a tab that was hidden.
  if (Date.now() - heardAt > OLD_MS && document.getElementById("stale").hidden) {
    warn(`This page is out of date: it is from ${timeOf(heardAt)}.`);
  }
  try {
    const fresh = await download();
    for (const details of fresh.querySelectorAll("details")) details.open = document.getElementById(details.id)?.open;
    const parts = ["main", "#status", "#data"].map((part) => patch(document.querySelector(part), fresh.querySelector(part)));
    heldSince = parts.includes(false) ? (heldSince ?? heardAt) : null;
    heardAt = Date.now();
    warn(heldSince ? `The card with your selection is out of date: it stays as at ${timeOf(heldSince)}.` : "");
  } catch (error) {
    warn(`The service does not answer (${error.message}), so this page is out of date: it is from ${timeOf(heardAt)}.`);
  }
  waiting = false;
}

setInterval(keepCurrent, PAUSE_MS);
document.addEventListener("visibilitychange", keepCurrent);
