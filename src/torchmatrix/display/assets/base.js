// Plain scripts, not modules: browsers refuse modules on file://.
"use strict";

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

async function copy(text, button) {
  button.dataset.name ??= button.textContent;
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  } catch {
    // There is no clipboard object on plain http.
    const field = Object.assign(document.createElement("textarea"), { value: text });
    button.after(field);
    field.select();
    button.textContent = document.execCommand("copy") ? "Copied" : "Cannot copy";
    field.remove();
    button.focus();
  }
  $("#announcement").textContent = button.textContent;
  setTimeout(() => (button.textContent = button.dataset.name), 1500);
}

for (const button of $$("[data-copy]")) {
  button.onclick = () => copy($("pre", button.closest("figure")).textContent, button);
}

// What the reader has expanded is kept with the history's entry, so that Back finds it again.
const isExpanded = (name) => history.state?.expanded?.includes(name) ?? false;

function setExpanded(name, isOpen = true) {
  if (isOpen === isExpanded(name)) return;
  const others = (history.state?.expanded ?? []).filter((one) => one !== name);
  history.replaceState({ ...history.state, expanded: isOpen ? [...others, name] : others }, "");
}

function keepExpanded(details, name) {
  details.open ||= isExpanded(name);
  details.addEventListener("toggle", () => details.isConnected && setExpanded(name, details.open));
}

$$("details").forEach((details, index) => keepExpanded(details, `details ${index}`));

// The fragment holds a view's state, which this link must not replace.
$(".skip").onclick = (event) => {
  event.preventDefault();
  $("main").focus();
};
