"use strict";
// Filters each case table to the cases of the chosen kind that contain every search word.
for (const table of document.querySelectorAll(".cases")) {
  const filters = table.querySelector(".filters");
  const [search, kind, counter] = filters.children;
  const cases = [...table.querySelectorAll(".case")].map((row) => ({
    row,
    kinds: row.dataset.kinds.split(" "),
    text: [...row.querySelectorAll("[data-searched]")]
      .map((part) => part.textContent.toLowerCase())
      .join("\n"),
  }));
  const applyFilters = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const { row, kinds, text } of cases) {
      const ofKind = !kind.value || kinds.includes(kind.value);
      row.hidden = !(ofKind && words.every((word) => text.includes(word)));
      if (!row.hidden) shown += 1;
    }
    counter.textContent = `${shown.toLocaleString("en")} of ${cases.length.toLocaleString("en")} shown`;
  };
  filters.addEventListener("input", applyFilters);
  filters.hidden = false;
  applyFilters();
}
