"use strict";
// Narrows each case table to the cases of one kind that hold every word searched for.
for (const table of document.querySelectorAll(".cases")) {
  const filters = table.querySelector(".filters");
  const [search, kind, tally] = filters.children;
  const cases = [...table.querySelectorAll(".case")].map((row) => ({
    row,
    kinds: row.dataset.kinds.split(" "),
    text: [...row.querySelectorAll("[data-searched]")]
      .map((part) => part.textContent.toLowerCase())
      .join("\n"),
  }));
  const narrow = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const { row, kinds, text } of cases) {
      const ofKind = !kind.value || kinds.includes(kind.value);
      row.hidden = !(ofKind && words.every((word) => text.includes(word)));
      if (!row.hidden) shown += 1;
    }
    tally.textContent = `${shown.toLocaleString("en")} of ${cases.length.toLocaleString("en")} shown`;
  };
  filters.addEventListener("input", narrow);
  filters.hidden = false;
  narrow();
}
