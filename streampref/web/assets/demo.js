// Asks the pairs that the model chooses, and draws what it believes after each answer.
const UTILITY_RANGE = 6;
const WORTH_RANGE = 2;
const KEYS = { ArrowLeft: "a", ArrowRight: "b" };

const byId = (id) => document.getElementById(id);
const rowsOf = (id) => new Map([...byId(id).children].map((row) => [row.dataset.name, row]));
const dishes = rowsOf("ranking");
const features = rowsOf("taste");

const visitor = JSON.parse(sessionStorage.getItem("visitor")) ?? { user: `visitor-${crypto.randomUUID()}`, answers: 0 };
let pair = [];
let waiting = false;

function drawInterval(row, range, at, low, high) {
  for (const [name, value] of Object.entries({ at, low, high })) {
    const place = 50 + 50 * Math.max(-1, Math.min(1, value / range));
    row.querySelector(".interval").style.setProperty(`--${name}`, `${place}%`);
  }
}

function draw(view) {
  pair = view.pair;
  ["a", "b"].forEach((side, at) => {
    byId(side).querySelector(".picture").textContent = dishes.get(pair[at]).dataset.picture;
    byId(side).querySelector(".name").textContent = pair[at];
  });
  view.ranking.forEach(([name, mean, deviation], place) => {
    const row = dishes.get(name);
    row.style.setProperty("--place", place);
    row.querySelector(".place").textContent = place + 1;
    row.classList.toggle("asked", pair.includes(name));
    drawInterval(row, UTILITY_RANGE, mean, mean - deviation, mean + deviation);
  });
  for (const [name, row] of features) {
    const [mean, low, high] = view.taste[name];
    row.className = low > 0 ? "up" : high < 0 ? "down" : "unsure";
    drawInterval(row, WORTH_RANGE, mean, low, high);
  }
  byId("ranking").hidden = false;
  byId("tally").textContent = visitor.answers
    ? `${visitor.answers} answered. It asks only what it is unsure of.`
    : "Click a dish, or use the ← and → keys.";
}

// Sends one request at a time, so that a double click is one answer.
async function send(action, fields, note) {
  if (waiting) return;
  waiting = true;
  try {
    const response = await fetch(`demo/${action}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ user: visitor.user, ...fields }),
    });
    const view = await response.json();
    if (!response.ok) throw new Error(view.detail);
    byId("guess").textContent = note(view);
    sessionStorage.setItem("visitor", JSON.stringify(visitor));
    draw(view);
    byId("problem").hidden = true;
  } catch (error) {
    byId("problem").textContent = `That did not reach the model (${error.message}). Is the demo still running?`;
    byId("problem").hidden = false;
  }
  waiting = false;
}

function answer(choice) {
  send("answer", { a: pair[0], b: pair[1], choice }, ({ predicted }) => {
    visitor.answers += 1;
    if (choice === "tie") return `Noted: ${pair[0]} and ${pair[1]} are about equal.`;
    const [chosen, chance] = choice === "a" ? [pair[0], predicted] : [pair[1], 1 - predicted];
    return `Before you answered, the model gave ${chosen} a chance of ${Math.round(100 * chance)}%.`;
  });
}

function forget() {
  send("forget", {}, () => {
    visitor.answers = 0;
    return "Your answers are erased.";
  });
}

for (const choice of ["a", "b", "tie"]) byId(choice).addEventListener("click", () => answer(choice));
byId("forget").addEventListener("click", forget);
addEventListener("keydown", (event) => {
  if (event.key in KEYS && !event.repeat && !event.altKey && !event.metaKey) answer(KEYS[event.key]);
});
send("view", {}, () => "About ten answers will do.");
