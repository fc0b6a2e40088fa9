// The console's only script: parts that refresh themselves, keys, and the dropped file. Every page works without it.
"use strict";

const MAX_UPLOAD = 32 << 20; // Routes read only the header, so the start of a large file is enough.
const parts = () => [...document.querySelectorAll("[data-refresh]")];
const served = new Map(parts().map((part) => [part.id, part.outerHTML]));

// Replacing a part would lose what somebody has typed, opened or selected in it.
function isInUse(part) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && part.contains(selection.anchorNode);
  return selected || part.querySelector("[popover]:popover-open, details[open] form");
}

async function refresh() {
  const answer = await fetch(location.href, { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(20000) });
  if (answer.status === 401) return location.reload(); // The login has ended.
  if (!answer.ok) throw new Error(answer.statusText);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  for (const part of parts()) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.outerHTML !== served.get(part.id) && !isInUse(part)) {
      const focused = part.contains(document.activeElement) && document.activeElement.id;
      served.set(part.id, fresh.outerHTML);
      part.replaceWith(fresh);
      if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    }
  }
}

function keepFresh() {
  if (!parts().length) return;
  setTimeout(async () => {
    // A tab that nobody sees asks for nothing, so the audit chain records no view.
    if (!document.hidden) {
      document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
    }
    keepFresh();
  }, 1000 * parts()[0].dataset.refresh);
}
keepFresh();

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const review = document.querySelector("[data-review]");
  if (review && event.repeat && event.key === "Enter") return event.preventDefault(); // A held key judges no study.
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const missed = [...document.querySelectorAll(".missed [type=checkbox]")];
  const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  const keyed = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (step && missed.includes(event.target)) {
    missed.at((missed.indexOf(event.target) + step) % missed.length).focus();
  } else if (event.key === "Enter" && review && !event.target.matches("a, button, summary")) {
    review.querySelector("[value=save]").click();
  } else if (keyed && !event.repeat) {
    keyed.matches("button, [type=checkbox]:not([data-focus])") ? keyed.click() : keyed.focus();
  } else {
    return;
  }
  event.preventDefault();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-review] [type=checkbox]")) {
    // Once a box has been changed, saving is no longer agreeing.
    const changed = [...target.form.querySelectorAll("[type=checkbox]")].some((box) => box.checked !== box.defaultChecked);
    const button = target.form.querySelector("[value=save]");
    button.querySelector(".agree").hidden = changed;
    button.querySelector(".save").hidden = !changed;
    button.dataset.key = changed ? "" : "a";
  } else if (target.matches(".drop input") && target.files.length) {
    const [file] = target.files;
    const start = new DataTransfer();
    start.items.add(new File([file.slice(0, MAX_UPLOAD)], file.name));
    target.files = start.files;
    target.form.submit();
  }
});

// A second press, before the next study has come, would answer the same one again.
document.querySelector("[data-review]")?.addEventListener("submit", (event) => {
  if (event.target.dataset.sent) event.preventDefault();
  event.target.dataset.sent = "1";
});

function markUnshown(image) {
  const figure = image.closest?.("figure");
  if (figure) {
    figure.querySelector(".picture").hidden = true;
    figure.querySelector(".unshown").hidden = false;
  }
}
document.addEventListener("error", (event) => markUnshown(event.target), true);
[...document.images].filter((image) => image.complete && !image.naturalWidth).forEach(markUnshown);
