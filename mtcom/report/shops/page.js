const REVIEWS_PER_PAGE = 50;
const names = JSON.parse(document.getElementById("names").textContent);
const dialog = document.querySelector("dialog");
const moreButton = document.getElementById("more");
const matchesButton = document.getElementById("matches");
const searchInput = document.querySelector("search input");
const shopTable = document.querySelector("#shops tbody");
let allReviews;
let pendingReviews = [];
let currentFilter = {};

function loadReviews() {
  const lines = () => document.getElementById("reviews").textContent.split("\n").filter(Boolean);
  return (allReviews ??= lines().map((line) => {
    const [shop, day, rating, text, opinions, termRows, urgent] = JSON.parse(line);
    const terms = termRows.map(([start, end, aspect, polarity, phrase]) => ({ start, end, aspect, polarity, phrase }));
    const searchText = [text, ...terms.map(({ phrase }) => phrase)].join("\n").toLowerCase();
    return { shop, day, rating, text, opinions, terms, urgent, searchText };
  }));
}

// The data attributes of `element` and its ancestors. The innermost value of each key wins.
function readFilter(element) {
  return element ? { ...readFilter(element.parentElement), ...element.dataset } : {};
}

function findTerms(review, { term, aspect, polarity }) {
  return review.terms.filter(
    (item) =>
      (!term || item.phrase === term) && (!aspect || item.aspect === aspect) && (!polarity || item.polarity === polarity),
  );
}

function matchesFilter(review, filter) {
  const { shop, month, since, until, urgent, maxRating, query, term, aspect, polarity } = filter;
  if (shop && review.shop !== Number(shop)) return false;
  if (month !== undefined && review.day.slice(0, 7) !== month) return false;
  if ((since && review.day < since) || (until && review.day > until)) return false;
  if (urgent && !review.urgent.length) return false;
  if (maxRating && !(review.rating && review.rating <= Number(maxRating))) return false;
  if (query && !review.searchText.includes(query)) return false;
  if (term) return findTerms(review, filter).length > 0;
  return !aspect || (polarity ? review.opinions[aspect] === polarity : Object.hasOwn(review.opinions, aspect));
}

function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function renderReview(review) {
  const marks = review.urgent.map(([start, end]) => ({ start, end, polarity: "negative" }));
  if (!currentFilter.urgent) marks.push(...findTerms(review, currentFilter));
  const characters = [...review.text]; // offsets count code points
  const quote = createElement("blockquote", "");
  let position = 0;
  for (const { start, end, polarity } of marks.sort((first, second) => first.start - second.start)) {
    if (start < position) continue;
    quote.append(characters.slice(position, start).join(""));
    quote.append(createElement("mark", polarity, characters.slice(start, end).join("")));
    position = end;
  }
  quote.append(review.text ? characters.slice(position).join("") : names.noText);
  const details = [review.day, names.shops[review.shop], review.rating && `${review.rating} ★`];
  return createElement("li", "", createElement("p", "", details.filter(Boolean).join(" · ")), quote);
}

function showNextReviews() {
  dialog.querySelector("ol").append(...pendingReviews.splice(0, REVIEWS_PER_PAGE).map(renderReview));
  moreButton.hidden = !pendingReviews.length;
}

function openReviews(filter) {
  currentFilter = filter;
  pendingReviews = loadReviews().filter((review) => matchesFilter(review, filter));
  const title = [
    names.shops[filter.shop],
    filter.until ? `${filter.since} – ${filter.until}` : filter.month,
    filter.urgent && names.urgent,
    names.aspects[filter.aspect],
    names.polarities[filter.polarity],
    filter.term ?? filter.query,
    names.reviewCount.replace("{count}", pendingReviews.length.toLocaleString("en")),
    document.getElementById("truncated")?.textContent,
  ];
  dialog.querySelector("h2").textContent = title.filter(Boolean).join(" · ");
  dialog.querySelector("ol").replaceChildren();
  showNextReviews();
  dialog.showModal();
  dialog.scrollTop = 0;
}

function search() {
  const query = (matchesButton.dataset.query = searchInput.value.trim().toLowerCase());
  const filter = readFilter(matchesButton);
  const matches = query ? loadReviews().filter((review) => matchesFilter(review, filter)) : [];
  const matchesByShop = new Map();
  for (const { shop } of matches) matchesByShop.set(shop, (matchesByShop.get(shop) ?? 0) + 1);
  matchesButton.hidden = !query;
  matchesButton.textContent = (shopTable ? names.matchCount : names.reviewCount)
    .replace("{count}", matches.length.toLocaleString("en"))
    .replace("{shops}", matchesByShop.size);
  for (const row of shopTable ? [...shopTable.rows] : []) {
    const count = matchesByShop.get(Number(row.dataset.shop));
    row.hidden = !count && !names.shops[row.dataset.shop].toLowerCase().includes(query);
    row.querySelector(".match")?.remove();
    if (count) {
      const button = createElement("button", "match link", `${query} × ${count}`);
      button.dataset.query = query;
      row.cells[0].append(button);
    }
  }
}

function sortShops(heading) {
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const sibling of heading.parentElement.cells) sibling.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const entries = [...shopTable.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const value = parseFloat(cell.textContent.replaceAll(",", ""));
    // A percentage of very few reviews means little, so it sorts last, before the empty cells.
    return { row, value: value || 0, rank: isNaN(value) ? 2 : +cell.classList.contains("muted") };
  });
  entries.sort((first, second) => first.rank - second.rank || sign * (first.value - second.value));
  shopTable.replaceChildren(...entries.map(({ row }) => row));
}

document.getElementById("views").addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button) openReviews(readFilter(button));
});
dialog.addEventListener("click", ({ target }) => {
  if (target === dialog || target.id === "close") dialog.close();
});
moreButton.addEventListener("click", showNextReviews);
searchInput.addEventListener("input", search);
searchInput.addEventListener("keydown", ({ key, isComposing }) => {
  if (key === "Enter" && !isComposing && searchInput.value) setTimeout(() => matchesButton.click());
});
searchInput.parentElement.hidden = false;
for (const heading of document.querySelectorAll("#shops thead .numeric")) {
  heading.tabIndex = 0;
  heading.addEventListener("click", () => sortShops(heading));
  heading.addEventListener("keydown", ({ key }) => key === "Enter" && sortShops(heading));
}
