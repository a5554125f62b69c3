// Choices that a page must not lose.

// Typing in a field with data-chooses selects the radio button that it belongs to.
document.addEventListener("input", ({ target }) => {
  if (target.dataset.chooses && target.value) document.getElementById(target.dataset.chooses).checked = true;
});

// The list of schedules follows the cron expression as it is typed. Its first option is "Custom".
document.addEventListener("input", ({ target }) => {
  const list = target.id === "cron" && document.querySelector("[data-fills=cron]");
  if (list) list.selectedIndex = Math.max(0, [...list.options].findIndex((option) => option.value === target.value));
});

// The ticks of a form with data-keeps live in the address, so they last through a reload, Back, a filter and the next page.
function withTicks(address) {
  const form = document.querySelector("form[data-keeps]");
  const url = new URL(address, location.href);
  if (!form || url.pathname !== location.pathname) return address;
  url.searchParams.delete(form.dataset.keeps);
  for (const value of new FormData(form).getAll(form.dataset.keeps)) url.searchParams.append(form.dataset.keeps, value);
  return url.pathname + url.search;
}

document.addEventListener("change", ({ target }) => {
  if (target.form?.dataset.keeps) history.replaceState(history.state, "", withTicks(location.href));
});

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb === "get" && detail.elt.closest(".filters, .pager")) detail.path = withTicks(detail.path);
});

// A fold that was opened is open on the next run's page too, and after Back.
document.addEventListener("toggle", ({ target }) => {
  if (target.dataset.fold) sessionStorage.setItem(`fold:${target.dataset.fold}`, target.open ? "open" : "");
}, true);

document.addEventListener("htmx:load", () => {
  for (const fold of document.querySelectorAll("[data-fold]")) fold.open ||= !!sessionStorage.getItem(`fold:${fold.dataset.fold}`);
});
