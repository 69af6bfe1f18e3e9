// Keeps a page of the dashboard current. When an investigation's page turns into its report, which
// has another policy and other styles, it is loaded whole.

const PAUSE_MILLISECONDS = 1000;
const FOCUSABLE = "a, [tabindex]";

/**
 * Replaces only the parts that differ, and keeps the focus and what is being selected.
 * @param {Element} shown
 * @param {Element} fresh
 */
function update(shown, fresh) {
  const parts = [...fresh.children];
  if (parts.length !== shown.children.length) return shown.replaceChildren(...parts);
  const selection = getSelection();
  parts.forEach((part, index) => {
    const old = shown.children[index];
    const isSelected = selection && !selection.isCollapsed && selection.containsNode(old, true);
    if (old.isEqualNode(part) || isSelected) return;
    const focus = [...old.querySelectorAll(FOCUSABLE)].findIndex((one) => one.matches(":focus"));
    const offsets = [...old.querySelectorAll(".scrolls")].map((table) => table.scrollLeft);
    old.replaceWith(part);
    part.querySelectorAll(".scrolls").forEach((table, at) => (table.scrollLeft = offsets[at] ?? 0));
    const heir = part.querySelectorAll(FOCUSABLE)[focus];
    if (heir instanceof HTMLElement || heir instanceof SVGElement) heir.focus({ preventScroll: true });
  });
}

/** @returns {Promise<boolean>} Whether the coordinator answered. */
async function refresh() {
  // A URL that holds a password cannot be fetched, and the browser remembers that anyway.
  const response = await fetch(location.origin + location.pathname).catch(() => null);
  const text = response?.ok ? await response.text().catch(() => null) : null;
  if (text === null) return false;
  // The main part alone is parsed, or this page's policy would refuse a report's styles aloud.
  const main = /<main data-live>.*<\/main>/s.exec(text);
  const [shown, holder] = [document.querySelector("main"), document.createElement("template")];
  holder.innerHTML = main?.[0] ?? "";
  if (shown && holder.content.firstElementChild) update(shown, holder.content.firstElementChild);
  else location.reload();
  return true;
}

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
  if (!document.hidden) document.getElementById("connection")?.toggleAttribute("hidden", await refresh());
}
