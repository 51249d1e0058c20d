// Asks the pairs that the model chooses, and draws what it believes after each answer.
const UTILITY_RANGE = 6;
const WORTH_RANGE = 2;
const DOUBLE_CLICK_MS = 350;
const VERDICTS = { up: "you like it", down: "you avoid it", unsure: "still in doubt" };
const KEYS = { ArrowLeft: "a", ArrowRight: "b" };

const byId = (id) => document.getElementById(id);
const rowsOf = (id) => new Map([...byId(id).children].map((row) => [row.dataset.name, row]));
const dishes = rowsOf("ranking");
const features = rowsOf("taste");

const user = sessionStorage.getItem("user") ?? `visitor-${crypto.randomUUID()}`;
sessionStorage.setItem("user", user);
let pair = [];
let predicted = 0.5;
let waiting = false;

function drawInterval(row, range, at, low, high) {
  for (const [name, value] of Object.entries({ at, low, high })) {
    const place = 50 + 50 * Math.max(-1, Math.min(1, value / range));
    row.querySelector(".interval").style.setProperty(`--${name}`, `${place}%`);
  }
}

function draw(view) {
  ({ pair, predicted } = view);
  ["a", "b"].forEach((side, at) => {
    byId(side).querySelector(".picture").textContent = dishes.get(pair[at]).dataset.picture;
    byId(side).querySelector(".name").textContent = pair[at];
  });
  // The document's order is what a screen reader gets. The rows then glide from their old places.
  byId("ranking").append(...view.ranking.map(([name]) => dishes.get(name)));
  byId("ranking").getBoundingClientRect();
  view.ranking.forEach(([name, mean, deviation], place) => {
    const row = dishes.get(name);
    row.style.setProperty("--place", place);
    row.querySelector(".place").textContent = place + 1;
    row.classList.toggle("asked", pair.includes(name));
    drawInterval(row, UTILITY_RANGE, mean, mean - deviation, mean + deviation);
  });
  for (const [name, row] of features) {
    const [mean, low, high] = view.taste[name] ?? [0, -WORTH_RANGE, WORTH_RANGE];
    const verdict = low > 0 ? "up" : high < 0 ? "down" : "unsure";
    row.className = view.answers ? verdict : `${verdict} unknown`;
    row.querySelector(".interval").ariaLabel = VERDICTS[verdict];
    drawInterval(row, WORTH_RANGE, mean, low, high);
  }
  byId("ranking").hidden = false;
  byId("tally").textContent = view.answers
    ? `${view.answers} answered. It asks only what it is unsure of.`
    : "Click a dish, or use the ← and → keys.";
}

async function post(path, body) {
  const response = await fetch(new URL(path, location.origin + location.pathname), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ user, ...body }),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

// One event at a time, so that an answer is always about the pair on the screen.
async function send(event, note) {
  if (waiting) return;
  waiting = true;
  try {
    if (event) await post("events", event);
    const view = await post("demo/view", { refit: event?.type === "forget" });
    byId("guess").textContent = note();
    draw(view);
    byId("problem").hidden = true;
  } catch (error) {
    byId("problem").textContent = `That did not reach the model (${error.message}). Is the demo still running?`;
    byId("problem").hidden = false;
  }
  waiting = false;
}

function answer(choice) {
  send({ type: "choice", a: pair[0], b: pair[1], choice }, () => {
    if (choice === "tie") return `Noted: ${pair[0]} and ${pair[1]} are about equal.`;
    const [chosen, chance] = choice === "a" ? [pair[0], predicted] : [pair[1], 1 - predicted];
    return `Before you answered, the model gave ${chosen} a chance of ${Math.round(100 * chance)}%.`;
  });
}

// The next pair comes sooner than a second click. A mouse counts its clicks, but a touch screen may not.
function click(choice, { currentTarget: button, detail: clicks }) {
  if (clicks > 1 || button.ariaDisabled) return;
  button.ariaDisabled = "true";
  setTimeout(() => (button.ariaDisabled = null), DOUBLE_CLICK_MS);
  answer(choice);
}

for (const choice of ["a", "b", "tie"]) byId(choice).addEventListener("click", (event) => click(choice, event));
byId("forget").addEventListener("click", () => send({ type: "forget" }, () => "Your answers are erased."));
addEventListener("keydown", (event) => {
  if (event.key in KEYS && !event.repeat && !event.altKey && !event.metaKey) answer(KEYS[event.key]);
});
send(null, () => "About ten answers will do.");
