// Reviewing by keyboard. A control with data-key answers to that key, except while someone types.
(() => {
  const TYPING = "textarea, select, input:not([type=radio], [type=checkbox])";
  const BOUNCE_MS = 400;
  let last = { key: "", at: 0 };

  // A second press of the key that led here was meant for the page before.
  function bounced(event) {
    const again = event.repeat || (event.key === last.key && event.timeStamp - last.at < BOUNCE_MS);
    return again || document.querySelector("form.htmx-request");
  }

  function press(button, event) {
    last = { key: event.key, at: event.timeStamp };
    button.click();
  }

  // Enter leads to the first thing that is missing, and submits once nothing is.
  function advance(form, event) {
    const missing = form.querySelector(":is(input, textarea):invalid");
    if (!missing) press(form.querySelector("button.primary"), event);
    else if (missing === event.target || missing.type === "radio" || missing.value) missing.reportValidity();
    else missing.focus();
  }

  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.isComposing || event.altKey || !(target instanceof Element)) return;
    const form = document.querySelector("form.verdict");
    const typing = target.matches(TYPING);
    if (form && key === "Escape" && typing) return form.closest("[data-start]").focus();
    if (form && key === "Enter" && !event.shiftKey && !target.matches("a, button, summary")) {
      event.preventDefault();
      if (!bounced(event)) advance(form, event);
      return;
    }
    if (event.ctrlKey || event.metaKey || key.length > 1) return;
    if (target.matches("form.verdict [type=number]") && /\p{L}/u.test(key)) {
      // A word after the last score is the reason. The letter itself then lands there.
      if (!form.querySelector("[type=number]:invalid")) form.elements.reason.focus();
      return;
    }
    if (typing) return;
    if (form && /[0-9]/.test(key)) {
      // The digit itself then lands in the field.
      const score = form.querySelector("[type=number]:invalid") ?? form.querySelector("[type=number]");
      score?.focus();
      return score?.select();
    }
    const control = document.querySelector(`main [data-key="${CSS.escape(key.toLowerCase())}"]`);
    if (!control) return;
    event.preventDefault();
    if (bounced(event)) return;
    control.focus();
    if (control.matches("button")) press(control, event);
    else if (control.type === "radio") control.click();
  });

  // What is typed after a verdict is its reason, however the verdict was chosen. Arrow keys click
  // too, and must be able to reach the other choice.
  let arrowing = false;
  for (const type of ["keydown", "keyup", "pointerdown"]) {
    document.addEventListener(type, ({ key }) => (arrowing = type === "keydown" && /^Arrow/.test(key)), true);
  }
  document.addEventListener("click", ({ target }) => {
    if (!target.matches("form.verdict [name=verdict]")) return;
    const { reason, failure } = target.form.elements;
    if (target.value === "pass") failure.value = "";
    if (arrowing) return;
    reason.focus();
    if (reason.value === reason.defaultValue) reason.select();
  });

  // Neither Enter nor a held key may act on a new page, so no control there starts with the focus.
  document.addEventListener("htmx:load", () => {
    if (document.activeElement === document.body) document.querySelector("[data-start]")?.focus({ preventScroll: true });
  });
})();
