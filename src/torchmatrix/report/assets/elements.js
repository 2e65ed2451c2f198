// Elements are built from text nodes alone, so nothing in the data can become markup.
"use strict";

const data = JSON.parse($("#data").textContent);

// element("p.quiet", ...children). Children that are empty or false are left out.
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

const codeSpans = (text) => text.split(/`([^`]+)`/);
const prose = (text) => codeSpans(text).map((part, i) => (i % 2 ? element("code", part) : part));
const badge = (kind, text = kind) => element(`span.kind.${kind}`, text);

function caseLink({ title, page }) {
  return Object.assign(element("a", prose(title)), { href: page });
}

// "Cause: ..." or "Remedy: ... (where it holds)", set in its parts.
function detail(text) {
  const [, name, body, where] = text.match(/^(\w+): (.*?)( \([^()`]*\))?$/s);
  const rest = element("span", prose(body), where && element("span.quiet", where));
  return element("p.detail", element("b", name), " ", rest);
}

// The first cards, and a button for the rest. `name` tells the lists of a page apart.
function cardList(items, card, most, name = "cards") {
  const shown = isExpanded(name) ? items : items.slice(0, most);
  const cards = element("ol.cards", shown.map(card));
  const more = element("button", `Show the other ${items.length - most}`);
  more.onclick = () => {
    setExpanded(name);
    cards.append(...items.slice(most).map(card));
    $("a", cards.children[most]).focus();
    more.remove();
  };
  return element("div", cards, shown.length < items.length && more);
}

// A <details> whose list is made when it is first opened.
function folded(summary, items, line, name) {
  const made = element("details", element("summary", summary));
  const fill = () => made.append(element("ul", items.map((item) => element("li", line(item)))));
  keepExpanded(made, name);
  if (made.open) fill();
  else made.addEventListener("toggle", fill, { once: true });
  return made;
}
