"use strict";
// Fetches one case from the collector, shows it as text, and lets a key press label it.
const container = document.getElementById("case");
const answers = document.getElementById("answers");
const buttons = [...answers.querySelectorAll("button")];

function reveal(id, text) {
  const card = document.getElementById(id);
  card.querySelector("p").textContent = text;
  card.hidden = false;
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function show() {
  const response = await fetch(container.dataset.source, {
    headers: { Authorization: `Bearer ${container.dataset.token}` },
    credentials: "omit",
    redirect: "error",
    signal: AbortSignal.timeout(30000),
  });
  const body = await response.json();
  if (!response.ok) return reveal("trouble", `The collector says: ${body.message}`);
  if (body.standard) reveal("standard", body.standard);
  for (const [title, text] of Object.entries(body.parts)) {
    const parts = [element("h2", {}, title), element("pre", {}, text)];
    container.append(element("section", { className: `card ${title}` }, ...parts));
  }
  // Enabled only now, so that nobody labels a case that they have not seen.
  for (const button of buttons) button.disabled = false;
}

show()
  .catch(() => reveal("trouble", "The collector did not answer, or serves another workspace."))
  .finally(() => container.removeAttribute("aria-busy"));

let sent = false;
answers.addEventListener("submit", (event) => {
  if (sent) event.preventDefault();
  sent = true;
});
addEventListener("pageshow", () => (sent = false));
document.addEventListener("keydown", (event) => {
  // A key that is held down would label case after case.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (container.hasAttribute("aria-busy")) return;
  buttons.find((button) => button.value[0] === event.key.toLowerCase())?.click();
});
