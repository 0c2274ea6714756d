// The address after # holds the filters and the open case. Controls only change the address.
const FIRST_CARDS = 12, MORE_CARDS = 48;
const [filters, count, cards, more, enlarged] =
  ["filters", "count", "cards", "more", "enlarged"].map((id) => document.getElementById(id));
const dialog = document.querySelector("dialog");
const cells = INDEX.cells.map((row) => ({
  ...Object.fromEntries(INDEX.facets.map((facet, n) => [facet, INDEX.values[n][row[n]]])),
  count: row.at(-1),
}));
const held = [...cards.children];
const thousands = (number) => number.toLocaleString("en");
const total = (some) => some.reduce((sum, cell) => sum + cell.count, 0);
const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
let listed = null, opened = null;

function chosen() {
  const state = { run: filters.run.options[0].value, verdict: "wrong", ...Object.fromEntries(address()) };
  if (state.run.includes("-")) state.verdict = "wrong";  // Every disagreement is listed as a failure.
  return Object.fromEntries(INDEX.facets.filter((facet) => state[facet]).map((facet) => [facet, state[facet]]));
}

const narrowing = (facets) => Object.entries(facets).filter(([facet, value]) => facet !== "verdict" || value !== "all");
const matcher = (facets) => (cell) => narrowing(facets).every(([facet, value]) => cell[facet] === value);

function go(changes) {
  const state = address();
  for (const [name, value] of Object.entries(changes)) value ? state.set(name, value) : state.delete(name);
  history.pushState(null, "", `#${state}`);
  return update();
}

async function fetched(start, end, query) {
  const response = await fetch(`cards/${start}-${end}?${new URLSearchParams(query)}`);
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  return [...template.content.children];
}

function fillFilters(facets) {
  filters.run.value = facets.run;
  filters.verdict.value = facets.verdict;
  filters.verdict.disabled = facets.run.includes("-");
  for (const select of filters.querySelectorAll(".counted")) {
    const { [select.name]: value, ...others } = facets;
    const counts = new Map(value ? [[value, 0]] : []);
    for (const cell of cells.filter(matcher(others))) {
      if (cell[select.name]) counts.set(cell[select.name], (counts.get(cell[select.name]) ?? 0) + cell.count);
    }
    const options = [...counts.keys()].sort().map(
      (key) => new Option(`${nameOf(select.name, key)} (${thousands(counts.get(key))})`, key));
    select.replaceChildren(new Option("All", ""), ...options);
    select.value = value ?? "";
    select.disabled = !options.length;
  }
}

function nameOf(facet, value) {
  return Object.hasOwn(INDEX.names[facet], value) ? INDEX.names[facet][value] : value;
}

// Adds the matching cards from `start` on, and returns them.
async function list(start) {
  const facets = chosen(), asked = listed, matches = matcher(facets);
  const matching = total(cells.filter(matches));
  const here = held.filter((card) => matches(cells[card.dataset.cell]));
  const added = INDEX.served
    ? await fetched(start, start + (start ? MORE_CARDS : FIRST_CARDS), narrowing(facets))
    : here.slice(start, start ? undefined : FIRST_CARDS);
  if (asked !== listed || (start && start !== cards.children.length)) return [];  // Overtaken.
  start ? cards.append(...added) : cards.replaceChildren(...added);

  const shown = cards.children.length, { run, verdict, ...rest } = facets;
  const noun = run.includes("-") ? "Disagreements" : { wrong: "Failures", right: "Successes" }[verdict] ?? "Cases";
  const names = Object.entries(rest).map(([facet, value]) => nameOf(facet, value));
  if (filters.run.length > 1) names.unshift(run.includes("-") ? `runs ${run.replace("-", " and ")}` : `run ${run}`);
  count.textContent = `${noun}${names.length ? ` (${names.join(", ")})` : ""}: ${thousands(matching)}. `
    + (INDEX.served ? "" : `This page holds ${thousands(here.length)} of them. `) + `Showing ${thousands(shown)}.`;
  more.hidden = shown >= (INDEX.served ? matching : here.length);
  return added;
}

async function enlarge(id) {
  if (!id) return dialog.close();
  const [card] = INDEX.served ? await fetched(0, 1, { open: id }) : held.filter((x) => x.dataset.case === id);
  if (id !== opened) return;
  enlarged.replaceChildren(card?.cloneNode(true) ?? "This page does not hold that case.");
  for (const image of enlarged.querySelectorAll("image")) {  // The small copy shows until the full one is there.
    const full = image.cloneNode();
    full.setAttribute("href", `${image.getAttribute("href")}/full`);
    image.after(full);
  }
  if (!dialog.open) dialog.showModal();
  zoom(0);
}

async function update() {
  const state = address(), facets = chosen(), hidden = state.get("outlines") === "off";
  document.body.classList.toggle("no-outlines", hidden);
  for (const box of document.querySelectorAll(".outlines")) box.checked = !hidden;
  const work = [];
  if (listed !== (listed = JSON.stringify(facets))) {
    fillFilters(facets);
    work.push(list(0));
  }
  if (opened !== (opened = state.get("open"))) work.push(enlarge(opened));
  await Promise.all(work).catch(() => {
    cards.replaceChildren();
    count.textContent = "The server does not answer. Start mmad view again.";
  });
}

document.addEventListener("change", ({ target }) => {
  go(target.matches(".outlines") ? { outlines: target.checked ? "" : "off" } : { [target.name]: target.value });
});
document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();  // A link to a section would otherwise wipe the filters from the address.
    const filtering = link.hash.includes("=");
    if (filtering) {
      history.pushState(null, "", link.hash);
      await update();
    }
    const heading = document.getElementById(filtering ? "failures" : link.hash.slice(1));
    heading.tabIndex = -1;
    heading.focus({ preventScroll: true });
    heading.scrollIntoView();
  } else if (event.target.closest("#cards :is(.enlarge, figure)")) {
    go({ open: event.target.closest(".card").dataset.case });
  }
});
more.addEventListener("click", async () => (await list(cards.children.length))[0]?.focus());
document.getElementById("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => opened && !dialog.open && go({ open: "" }));
addEventListener("popstate", update);

filters.hidden = false;
update().then(() => address().size && document.getElementById("failures").scrollIntoView());
