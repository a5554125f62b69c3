// Forms that the server draws again at each step. None of it may lose what was typed.
(() => {
  const builder = () => document.getElementById("builder");
  const fresh = (form) => form.hasAttribute("data-fresh"); // a control called "dataset" hides form.dataset
  // With the session's token in the key, the next person to sign in here finds no draft.
  const key = (form) => `draft ${form.elements._csrf.value} ${form.getAttribute("action")}`;
  const remember = (form) => sessionStorage.setItem(key(form), JSON.stringify([...new FormData(form)]));

  let returning = ["reload", "back_forward"].includes(performance.getEntriesByType("navigation")[0]?.type);
  let edited = new Map();
  let opened = [];

  function restore(form, draft) {
    const values = Object.fromEntries(draft);
    const step = new URLSearchParams(location.search).get("step") ?? "1";
    for (const control of form.elements) control.disabled = true;
    htmx.ajax("POST", form.getAttribute("action"), { target: "body", values: { ...values, step, do: "refresh" } });
  }

  document.addEventListener("input", ({ target }) => {
    if (!target.form?.matches(".builder")) return;
    if (target.form.matches(".htmx-request")) edited.set(target.name, target);
    remember(target.form);
  });

  document.addEventListener("change", ({ target }) => {
    if (target.matches(".builder [data-refresh]")) target.form.requestSubmit(document.getElementById("refresh"));
  });

  document.addEventListener("htmx:beforeSwap", () => {
    opened = [...document.querySelectorAll(".builder details[open][id]")].map((fold) => fold.id);
  });

  document.addEventListener("htmx:afterSwap", () => {
    const form = builder();
    let changed = false;
    for (const control of form && !fresh(form) ? form.elements : []) {
      const was = edited.get(control.name);
      if (was?.type !== control.type) continue;
      changed ||= "refresh" in control.dataset && control.value !== was.value;
      Object.assign(control, { value: was.value, checked: was.checked });
    }
    for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
    [edited, opened] = [new Map(), []];
    if (changed) setTimeout(() => form.requestSubmit(document.getElementById("refresh")), 50);
  });

  document.addEventListener("htmx:load", () => {
    const form = builder();
    const draft = form && returning && fresh(form) && sessionStorage.getItem(key(form));
    returning = false;
    if (draft) return restore(form, JSON.parse(draft));
    if (!form) return;
    const zone = form.elements.timezone;
    if (zone?.type === "text" && !zone.value) zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
    remember(form);
  });
})();
