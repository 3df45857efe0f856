// Conveniences only: every page and form works without them.

/**
 * Shows a secret's dialog above the page, and takes the secret out of the page once it is closed.
 * @param {HTMLDialogElement} dialog
 */
function presentOnce(dialog) {
  dialog.removeAttribute("open");
  dialog.showModal();
  dialog.addEventListener("close", () => dialog.remove());
  addEventListener("pagehide", () => dialog.remove());
}

/** @param {Element} button */
function copy(button) {
  const source = document.getElementById(button.getAttribute("data-copy") ?? "");
  getSelection()?.selectAllChildren(source ?? button);
  // Unlike navigator.clipboard, this also works on a panel that is served over plain HTTP.
  button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
}

/**
 * Replaces a delivery that has not been tried yet with its latest state, ever less often.
 * @param {number} delay milliseconds
 */
function followPending(delay) {
  const shown = document.querySelector("[data-pending]");
  if (!shown) return;
  setTimeout(async () => {
    const html = await (await fetch(location.href)).text();
    const latest = new DOMParser().parseFromString(html, "text/html").getElementById(shown.id);
    if (!latest) return;
    if (!latest.hasAttribute("data-pending")) shown.replaceWith(latest);
    followPending(Math.min(delay * 1.3, 15_000));
  }, delay);
}

/** @param {(menu: Element) => boolean} shouldClose */
function closeMenu(shouldClose) {
  const menu = document.querySelector(".menu[open]");
  if (menu && shouldClose(menu)) menu.removeAttribute("open");
}

document.querySelectorAll("dialog").forEach(presentOnce);
for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", () => copy(button));
}
for (const refused of document.querySelectorAll("[data-refused]")) {
  if (refused instanceof HTMLElement) refused.showPopover();
}
if (matchMedia("(max-width: 48rem)").matches) {
  document.querySelector(".filtering[data-unused]")?.removeAttribute("open");
}
followPending(500);

addEventListener("click", (event) => closeMenu((menu) => !event.composedPath().includes(menu)));
addEventListener("keydown", (event) => closeMenu(() => event.key === "Escape"));

// A double click must not add two endpoints or queue two retries.
addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.hasAttribute("aria-busy")) event.preventDefault();
  form.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => {
  document.querySelectorAll("[aria-busy]").forEach((form) => form.removeAttribute("aria-busy"));
});
