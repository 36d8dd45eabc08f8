const table = document.getElementById("cases"), rows = [...table.tBodies[0].rows], headings = [...table.tHead.rows[0].cells];
const filter = document.getElementById("filter"), question = document.getElementById("question");
const label = row => row.querySelector("summary").textContent;

function show() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const asked = !question.value || row.cells[1].textContent === question.value;
    row.hidden = !(asked && words.every(word => label(row).toLowerCase().includes(word)));
  }
  document.getElementById("count").textContent = `${rows.filter(row => !row.hidden).length} of ${rows.length} cases`;
}

headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const sign = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
  const number = row => Number(row.cells[column].dataset.value ?? row.cells[column].textContent);
  headings.forEach(other => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  rows.sort((a, b) => sign * (column ? number(a) - number(b) : label(a).localeCompare(label(b), "en", { numeric: true })));
  table.tBodies[0].append(...rows);
}));
filter.addEventListener("input", show);
question.addEventListener("change", show);
show();
