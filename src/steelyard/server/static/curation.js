// Says how many rows are ticked. It runs after the shared handler, which may tick them all.
document.addEventListener("change", ({ target }) => {
  const count = target.form?.querySelector("[data-ticked]");
  if (!count) return;
  const ticked = target.form.querySelectorAll(`[name="${count.dataset.ticked}"]:checked`).length;
  count.textContent = `${ticked || "None"} chosen`;
});
