// Shortcuts: `/` goes to the search, and the arrows go from there through the rows.

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { target, key } = event;
  if (!(target instanceof Element) || event.ctrlKey || event.metaKey || event.altKey) return;
  /** @type {HTMLElement | null} */
  const search = document.querySelector("input[type=search]");
  let next = null;
  if (key === "/" && !target.closest("input, textarea, select, dialog")) {
    next = search;
  } else if ((key === "ArrowDown" || key === "ArrowUp") && (target === search || target.closest("tbody"))) {
    const firstLinks = [...document.querySelectorAll("tbody tr")].flatMap((row) => row.querySelector("a") ?? []);
    const place = firstLinks.findIndex((link) => link.closest("tr") === target.closest("tr"));
    next = key === "ArrowDown" ? firstLinks[place + 1] : (firstLinks[place - 1] ?? search);
  }
  if (next) event.preventDefault();
  next?.focus();
}
