// What every page does. Listeners sit on the document, since htmx replaces the body's content.

// The server writes every time in this zone.
document.cookie = `steelyard_zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}; path=/; max-age=31536000; samesite=lax`;

function notify(message) {
  const notice = document.createElement("div");
  notice.className = "notice bad";
  notice.setAttribute("role", "alert");
  notice.textContent = message;
  document.getElementById("notice").replaceChildren(notice);
}

document.addEventListener("htmx:configRequest", (event) => {
  event.detail.headers["X-CSRF-Token"] = document.querySelector("[data-csrf]").dataset.csrf;
});

document.addEventListener("htmx:sendError", () => notify("The server cannot be reached. Check your connection and try again."));

document.addEventListener("click", (event) => {
  event.target.closest("[data-dismiss]")?.parentElement.remove();
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(event.target)) menu.open = false;
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = false;
});

// A filter applies itself, and a box with data-all ticks every box of that name in its form.
// A choice with data-fills writes its value into that field.
document.addEventListener("change", ({ target }) => {
  if (target.matches("form.filters select, form.filters [type=checkbox]")) target.form.requestSubmit();
  if (target.dataset.fills) document.getElementById(target.dataset.fills).value = target.value;
  if (target.dataset.all) {
    for (const box of target.form.elements) if (box.name === target.dataset.all) box.checked = target.checked;
  }
});
