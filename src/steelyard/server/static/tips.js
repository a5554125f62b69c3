// Tooltips. One opens on hover, focus or a tap, and is a popover so that no table or card clips it.
{
  const close = () => document.querySelector(".tip > :popover-open")?.hidePopover();

  const open = ({ target }) => {
    const text = target.closest?.(".tip")?.querySelector("[popover]");
    if (text?.matches(":popover-open")) return;
    close();
    if (!text) return;
    text.showPopover();
    const { left, top, bottom } = text.previousElementSibling.getBoundingClientRect();
    const below = bottom + text.offsetHeight < innerHeight;
    text.style.left = `${scrollX + Math.max(8, Math.min(left - 16, document.documentElement.clientWidth - text.offsetWidth - 8))}px`;
    text.style.top = `${scrollY + (below ? bottom : top - text.offsetHeight)}px`;
  };

  for (const name of ["mouseover", "focusin", "click"]) document.addEventListener(name, open);
  document.addEventListener("keydown", ({ key }) => key === "Escape" && close());
}
