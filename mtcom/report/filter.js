const filters = document.getElementById("filters");
const cards = [...document.querySelectorAll(".card")];

function matchesFilters(card, { aspect, stars, source }) {
  if (stars && card.dataset.stars !== stars) return false;
  if (!aspect && !source) return true;
  // `aspect` and `source` must match the same label, not two different labels.
  return [...card.querySelectorAll(".label")].some(
    ({ dataset }) => (!aspect || dataset.aspect === aspect) && (!source || dataset.source === source),
  );
}

function applyFilters() {
  const criteria = Object.fromEntries(new FormData(filters));
  for (const card of cards) card.hidden = !matchesFilters(card, criteria);
  const visibleCount = cards.filter((card) => !card.hidden).length;
  const output = filters.elements.shown;
  output.value = output.dataset.message.replace("{shown}", visibleCount).replace("{total}", cards.length);
  document.getElementById("no-match").hidden = visibleCount > 0;
}

filters.addEventListener("change", applyFilters);
window.addEventListener("pageshow", applyFilters); // a browser may restore form state on back navigation
filters.hidden = false;
