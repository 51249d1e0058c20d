// Sends each route's form, and shows the answer.
async function answerTo(form) {
  const body = form.querySelector("textarea")?.value;
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  const response = await fetch(new URL(form.dataset.path, location.origin + location.pathname), body === undefined ? {} : post);
  const isJson = response.headers.get("Content-Type") === "application/json";
  const text = isJson ? JSON.stringify(await response.json(), null, 2) : await response.text();
  return `${response.status} ${response.statusText}\n${text}`;
}

for (const form of document.forms) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const output = form.querySelector("pre");
    output.textContent = await answerTo(form).catch((error) => `The service does not answer (${error.message}).`);
    output.hidden = false;
  });
}
