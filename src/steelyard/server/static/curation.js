// Says how many rows are ticked. It runs after the shared handler, which may tick them all.
document.addEventListener("change", ({ target }) => {
  const count = target.form?.querySelector("[data-ticked]");
  if (!count) return;
  const ticked = target.form.querySelectorAll(`[name="${count.dataset.ticked}"]:checked`).length;
  count.textContent = `${ticked || "None"} selected`;
});

// A choice made while a file is being checked outdates that check, and the next one is queued.
document.addEventListener("change", ({ target }) => target.closest("#reading.htmx-request")?.toggleAttribute("data-outdated", true), true);
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (!detail.requestConfig.elt.hasAttribute("data-outdated")) return;
  detail.requestConfig.elt.removeAttribute("data-outdated");
  detail.shouldSwap = false;
});
