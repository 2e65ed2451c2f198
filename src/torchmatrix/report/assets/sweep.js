// The table is whole without this script, which only hides and orders what is in it.
"use strict";

const FIRST_ROWS = 100;
const fields = $("form").elements;
const panel = $(".sweep-panel");
const body = $(".sweep tbody");
const rows = [...body.rows].map((row) => ({
  row,
  name: $("code", row).textContent.toLowerCase(),
  areas: row.dataset.areas.split(" "),
  words: $$("p", row).map((line) => line.textContent).join(" ").toLowerCase(),
  lines: $$("[data-at]", row),
}));

// The name that the sweep has for an API as people write it: `F.relu`, `Tensor.clamp_`, `torch.clamp()`.
function fullName(word) {
  const name = word.replace(/\(.*/, "").replace(/^torch\./, "").replace(/^(f|functional)\./, "nn.functional.");
  return `torch.${name.replace(/^(tensor)?\./, "").replace(/([^_])_$/, "$1")}`;
}

// How well a row fits the words of a query, from 0 for its exact name. Infinity if it does not.
function distance({ name, words }, query) {
  if (name === query) return 0;
  const distances = (query.match(/[^\s(]+(\([^)]*\)*)?/g) ?? []).map((word) => {
    const wanted = fullName(word);
    const path = wanted.slice("torch.".length);
    const own = name.includes("(") ? name : fullName(name);
    if (own === wanted) return 1;
    if (own.endsWith(`.${path}`)) return 2;
    if (name.includes(path)) return 3;
    return words.includes(word) ? 4 : Infinity;
  });
  return Math.max(0, ...distances);
}

function totals(counts, older, newer) {
  if (!counts.apis) return "Nothing that was swept matches this filter, so the sweep says nothing about it.";
  const how = fields.kind.value ? `a change of the kind “${fields.kind.value}”` : "a change";
  const unshown = counts.unshown ? ` No script shows ${counted(counts.unshown, "further difference")}.` : "";
  return `${counts.changed} of ${counted(counts.apis, "API")} ${counts.changed === 1 ? "has" : "have"} ${how} on the way from ${older} to ${newer}: `
    + `${counted(counts.swept, "change")} in the sweep, and ${counts.cases} in cases.${unshown}`;
}

function show(state) {
  const most = isExpanded("rows") ? Infinity : FIRST_ROWS;
  chooseRange(fields, state);
  choose(fields.area, state.area, "");
  choose(fields.kind, state.kind, "");
  setText(fields.q, state.q);
  fields.unchanged.checked = Boolean(state.unchanged);
  const [low, high] = [fields.from.selectedIndex, fields.to.selectedIndex].sort((a, b) => a - b);
  const [area, kind, query] = [fields.area.value, fields.kind.value, fields.q.value.trim().toLowerCase()];
  for (const one of rows) one.distance = !area || one.areas.includes(area) ? distance(one, query) : Infinity;
  const order = rows.toSorted((a, b) => a.distance - b.distance || 0);
  const matching = order.filter(({ distance }) => distance < Infinity).map(({ row }) => row);
  const places = new Map([...body.rows].map((row, index) => [row, index]));
  if (matching.some((row, i) => i && places.get(row) < places.get(matching[i - 1]))) body.prepend(...matching);

  const counts = { apis: 0, changed: 0, swept: 0, cases: 0, unshown: 0 };
  let listed = 0;
  for (const { row, lines, distance } of order) {
    const matches = distance < Infinity;
    for (const line of lines) {
      const { at, kind: ownKind, area: ownArea = area } = line.dataset;
      line.hidden = !(matches && low < at && at <= high && (!kind || kind === ownKind) && (!area || area === ownArea));
    }
    const shown = lines.filter((line) => !line.hidden);
    for (const { classList } of shown) counts[classList.contains("of-case") ? "cases" : classList.contains("unshown") ? "unshown" : "swept"] += 1;
    counts.apis += matches;
    counts.changed += shown.some((line) => line.dataset.kind);
    const isNamed = query && distance <= 2; // that it does not change is the answer then
    const isListed = matches && (shown.length > 0 || isNamed || fields.unchanged.checked);
    listed += isListed;
    row.hidden = !isListed || listed > most;
    row.classList.toggle("same", !shown.length);
  }
  $("#totals").textContent = totals(counts, ...[low, high].map((index) => fields.from.options[index].value));
  const more = $("#more");
  more.hidden = listed <= most;
  more.textContent = `Show the other ${listed - most}`;
  more.onclick = () => {
    setExpanded("rows");
    $("#problem").hidden = true;
    show(state);
  };
  $(".sweep").classList.add("filtered");
  panel.scrollTop = history.state?.place ?? 0;
}

// A browser restores the page's scroll position on Back, but not that of a panel which was empty at first.
const keepPlace = () => history.replaceState({ ...history.state, place: panel.scrollTop }, "");
let resting;
panel.addEventListener("scroll", () => {
  clearTimeout(resting);
  resting = setTimeout(keepPlace, 200);
});
for (const leaving of ["click", "focusin"]) document.addEventListener(leaving, keepPlace, { capture: true });

keepInAddress($("form"), show);
// The fragment holds the filter, which this link must not replace.
$("#to-limits").onclick = (event) => {
  event.preventDefault();
  $("#limits").scrollIntoView();
};
