"use strict";

async function copy(button) {
  const text = button.closest(".copyable").querySelector("pre").textContent;
  let copied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page served over plain HTTP has no clipboard object.
    const area = document.createElement("textarea");
    area.value = text;
    button.after(area);
    area.select();
    copied = document.execCommand("copy");
    area.remove();
  }
  button.textContent = copied ? "Copied" : "Not allowed";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// Gathering a card's text is most of the work of filtering, so it is done once.
const texts = new Map();

function filter(form) {
  const chosen = new FormData(form);
  const statuses = [...chosen.getAll("status"), "disputed"];
  const words = chosen.get("words").toLowerCase().split(/\s+/);
  const [priority, route, symptom] = ["priority", "route", "symptom"].map((name) => chosen.get(name));
  const cards = [...document.querySelectorAll(".finding")];
  for (const card of cards) {
    if (!texts.has(card)) {
      const parts = [...card.querySelectorAll("[data-searched], .graph")];
      texts.set(card, parts.map((part) => part.textContent).join(" ").toLowerCase());
    }
    const text = texts.get(card);
    card.hidden = !(
      statuses.includes(card.dataset.status) &&
      (!priority || card.dataset.priority === priority) &&
      (!route || JSON.parse(card.dataset.routes).includes(route)) &&
      (!symptom || card.dataset.symptom === symptom) &&
      words.every((word) => text.includes(word))
    );
  }
  const hidden = cards.filter((card) => card.hidden).length;
  const note = document.getElementById("hidden-count");
  note.hidden = !hidden;
  note.textContent = `The filters hide ${hidden} of ${cards.length}.`;
}

function reveal() {
  const card = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (card?.matches(".finding")) {
    card.hidden = false;
    card.open = true;
    card.scrollIntoView();
  }
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", () => copy(button));
}
const filters = document.getElementById("filters");
if (filters) {
  filters.addEventListener("input", () => filter(filters));
  filters.addEventListener("submit", (event) => event.preventDefault());
  // A browser restores the form's state when the page is loaded again.
  addEventListener("pageshow", () => filter(filters));
}
addEventListener("hashchange", reveal);
reveal();
