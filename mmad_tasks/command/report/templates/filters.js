// Without scripts, the controls stay hidden and every card shows.
const FIRST_CARDS = 12;
const filters = document.getElementById("filters");
const more = document.getElementById("more");
const cards = [...document.querySelectorAll(".card")];

function show(limit) {
  const chosen = [...new FormData(filters)].filter(([, value]) => value);
  const matching = cards.filter((card) => chosen.every(([facet, value]) => card.dataset[facet] === value));
  const shown = matching.slice(0, limit);
  for (const card of cards) card.hidden = !shown.includes(card);
  more.hidden = shown.length === matching.length;
  document.getElementById("count").textContent = `Showing ${shown.length} of ${matching.length} matching.`;
}

filters.addEventListener("change", () => show(FIRST_CARDS));
more.addEventListener("click", () => show(cards.length));
filters.hidden = false;
show(FIRST_CARDS);
