"use strict";

const form = $("form");
const fields = form.elements;
const FIRST_CARDS = { least: 4, most: 20 }; // of each kind. Between the two, the common ones
const FREQUENCIES = ["common", "", "niche", "trivia"];
const HEADINGS = {
  silent: "Results that change silently",
  breaks: "New errors",
  fixed: "Errors that are gone",
  removed: "APIs that are gone",
  added: "New APIs",
  warning: "Warnings",
  wording: "Rewordings, and errors of another type",
};
const LONGEST_COMMENT = 65536; // characters, on GitHub
const ALL_CLEAR = "That is no all-clear: a change may touch your code under other words.";
let series, from, to, diff, unfiltered;

const row = (name, ...content) => element("p.detail", element("b", name), " ", element("span", content));
const link = (href, ...content) => Object.assign(element("a", content), { href });

function card(group, edit = lookUpEdit(series, from, to, group)) {
  const [lead, ...others] = group;
  const about = data.cases[lead.case];
  const sighting = (change) => [caseLink(data.cases[change.case]), " ", element("span.quiet", prose(change.sentence))];
  const further = (change) => [badge(change.kind), " ", change.label, ": ", sighting(change)];
  const failures = failuresOf(group);
  const kinds = new Set([lead, ...failures].map(({ kind }) => kind));
  const { note } = series.cases[lead.case];
  return element("li.panel.change",
    element("div.when", element("b", lead.label), [...kinds].map((kind) => badge(kind)),
      element("span.quiet", FREQUENCIES[lead.rarity])),
    element("div",
      element("h3", prose(lead.headline)),
      lead.status && row("Status", prose(lead.status)),
      edit.advice && row("Edit", prose(edit.advice), edit.page && [" ", link(`${edit.page}#remedy`, "See the code")]),
      edit.price && row("Price", prose(edit.price)),
      row("Case", lead.status ? sighting(lead) : caseLink(about)),
      note && row("CPU", note),
      failures.map((change) => row("Fails", sighting(change))),
      others.length && folded(`Seen in ${counted(others.length, "more case")}`, others, further, `${lead.group} ${lead.label}`)));
}

function firstCards(groups) {
  const common = groups.filter(([lead]) => lead.rarity < FREQUENCIES.indexOf("niche")).length;
  return Math.min(Math.max(common, FIRST_CARDS.least), FIRST_CARDS.most);
}

function section(id, heading, groups, draw = (group) => card(group)) {
  return Object.assign(element("section", element("h2", heading), cardList(groups, draw, firstCards(groups), id)), { id });
}

const groupsOf = (kind) => diff.groups.filter(([lead]) => lead.kind === kind);

function jumpTo(kind, number) {
  const button = element(`button.kind.${kind}`, `${number} ${kind}`);
  button.onclick = () => {
    $(`#${kind}`).scrollIntoView();
    $(`#${kind} a`).focus();
  };
  return button;
}

function show(state) {
  choose(fields.series, state.series, data.series[0].id);
  if (series?.id !== fields.series.value) {
    series = data.series[fields.series.selectedIndex];
    for (const select of [fields.from, fields.to]) {
      select.replaceChildren(...series.versions.map((version) => new Option(version)));
    }
  }
  chooseRange(fields, state);
  fields.wording.checked = Boolean(state.wording);
  [from, to] = [fields.from.selectedIndex, fields.to.selectedIndex];
  setText(fields.q, state.q);
  unfiltered = lookUpDiff(series, from, to, fields.wording.checked);
  diff = query() ? lookUpDiff(series, from, to, fields.wording.checked, matcher()) : unfiltered;

  const byKind = data.kinds.map((kind) => [kind, groupsOf(kind)]).filter(([, groups]) => groups.length);
  document.title = `${heading()} · torchmatrix`;
  $("#totals").replaceChildren(element("span",
    element("b", `${heading()}: ${total()}`), " ",
    byKind.map(([kind, groups]) => [jumpTo(kind, groups.length), " "]),
    element("span.quiet", series.label, from > to && ". This is a downgrade: “now” is the older release")));
  const missing = diff.notMeasured;
  $("#answer").replaceChildren(element("div",
    isEmptied() && emptyNotice(),
    !query() && seedSection(),
    byKind.map(([kind, groups]) => section(kind, HEADINGS[kind], groups)),
    diff.changedBack.length && section("changed-back", "Changed and changed back in between", diff.changedBack, (group) => card(group, {})),
    sweepSection(),
    missing.length && folded(notMeasured(), missing, caseLink, "not-measured")));
}

const query = () => fields.q.value.trim();
const isEmptied = () => query() && !diff.groups.length;

function matcher() {
  const wanted = query().toLowerCase().split(/\s+/);
  return ({ id, title, words }, change) => {
    const text = [id, title, words, change?.headline, change?.sentence].join(" ").toLowerCase();
    return wanted.every((word) => text.includes(word));
  };
}

function emptyNotice() {
  const everything = new URLSearchParams(fragmentOf(form).slice(1));
  everything.delete("q");
  return element("p.notice", ALL_CLEAR, " ", link(`#${everything}`, "Clear the filter"), ", or ",
    link(`search.html#${new URLSearchParams({ q: query() })}`, "search every case"), ".");
}

function seedSection() {
  const seeds = lookUpSeeds(series, from, to);
  if (!seeds) return null;
  const links = [...seeds.named].map(([name, page]) => link(page, element("code", name)));
  const rest = links.splice(data.seeds.mostNamed);
  return element("section.panel.seeds",
    element("h2", data.seeds.question),
    element("p", seeds.answer, links.map((one, i) => [i ? ", " : " ", one]), links.length && "."),
    rest.length && folded(`And ${rest.length} more`, rest, (one) => one, "seeds"));
}

function seedMarkdown() {
  const seeds = lookUpSeeds(series, from, to);
  const names = [...seeds?.named.keys() ?? []].map((name) => `\`${name}\``).join(", ");
  return seeds && `**${data.seeds.question}** ${escaped(seeds.answer + (names && ` ${names}.`))}`;
}

// How many rows of the Ops page change on the way, or 0 if the sweep lacks one of the releases.
function swept() {
  const ends = [fields.from, fields.to].map(({ value }) => data.sweep?.versions.indexOf(value) ?? -1);
  if (ends.includes(-1)) return 0;
  return new Set(data.sweep.changing.slice(Math.min(...ends) + 1, Math.max(...ends) + 1).flat()).size;
}

function sweepSection() {
  const state = new URLSearchParams({ from: fields.from.value, to: fields.to.value });
  return swept() && element("section",
    element("h2", "Found by the sweep"),
    element("p", "The sweep calls every op, module and optimiser that torch can list. ",
      link(`sweep.html#${state}`, `${swept()} of them change on the way`), "."));
}

const heading = () => `From torch ${fields.from.value} to ${fields.to.value}`;
const notMeasured = () => `Not measured at one end or both: ${counted(diff.notMeasured.length, "case")}`;

function total() {
  const [shown, all] = [diff.groups.length, unfiltered.groups.length];
  if (from === to) return "one release, so there is nothing to compare";
  if (!all) return `no change in the ${counted(data.cases.length - unfiltered.notMeasured.length, "case")} measured on both`;
  if (!query()) return counted(all, "change");
  return `${counted(all, "change")}, of which ${shown || "none"} ${shown > 1 ? "match" : "matches"} the filter`;
}

// As markdown.py escapes.
function escaped(text) {
  return codeSpans(text.replace(/\s+/g, " ").replace(/`(?=`)/g, "` "))
    .map((part, i) => (i % 2 ? `\`${part}\`` : part.replace(/[\\`*_[\]<>&~$|]/g, "\\$&").replace(/[@#]/g, "$&\u2060")))
    .join("");
}

const isOnline = () => location.protocol.startsWith("http");

// As card_markdown writes it, but with a link to the case where others can follow one.
function markdownItem(group, edit = lookUpEdit(series, from, to, group)) {
  const [lead, ...others] = group;
  const { id, title, page } = data.cases[lead.case];
  const address = new URL(page, location).href.replace(/[()]/g, "\\$&");
  const lines = (...texts) => texts.flat().filter(Boolean).map(escaped);
  return [
    `- **${lead.kind}** ${lead.label}: ${escaped(lead.headline)}`,
    ...lines(lead.status && `Status: ${lead.status}`, edit.advice, edit.price && `Price: ${edit.price}`),
    `Case: ${isOnline() ? `[${escaped(title)}](${address})` : escaped(`${title} (${id})`)}`,
    ...lines(
      lead.status && `Measured: ${lead.sentence}`,
      series.cases[lead.case].note,
      failuresOf(group).map((change) => `Also ${change.kind}: ${change.sentence} (${data.cases[change.case].id})`),
      others.length && `Seen in ${counted(others.length, "more case")}.`),
  ].join("\n  - ");
}

// The cards that are shown, or as many of them as a comment on GitHub holds.
function markdown() {
  const shown = (id, groups) => (isExpanded(id) ? groups : groups.slice(0, firstCards(groups)));
  const changes = data.kinds.flatMap((kind) => shown(kind, groupsOf(kind))).map((group) => markdownItem(group));
  const detours = shown("changed-back", diff.changedBack).map((group) => markdownItem(group, {}));
  let text;
  do text = markdownOf(changes, detours);
  while (text.length > LONGEST_COMMENT && (detours.pop() ?? changes.pop()));
  return text;
}

function markdownOf(changes, detours) {
  const rest = diff.groups.length + diff.changedBack.length - changes.length - detours.length;
  const blocks = [
    `### ${heading()}: ${total()}`,
    `Measured by torchmatrix (${escaped(series.label)}).${isOnline() ? ` <${location.href}>` : ""}`,
    query() && escaped(`The filter is “${query()}”. ${isEmptied() ? ALL_CLEAR : ""}`),
    !query() && seedMarkdown(),
    changes.join("\n"),
    detours.length && "#### Changed and changed back in between",
    detours.join("\n"),
    rest && `This leaves out ${rest} more. \`torchmatrix diff ${fields.from.value} ${fields.to.value} --all\` lists them.`,
    swept() && `In the sweep of ops, modules and optimisers, ${swept()} change on the way.`,
    diff.notMeasured.length && `${notMeasured()}.`,
  ];
  return `${blocks.filter(Boolean).join("\n\n")}\n`;
}

keepInAddress(form, show);
$("#copy").onclick = ({ target }) => copy(markdown(), target);
$("#swap").onclick = () => {
  [fields.from.value, fields.to.value] = [fields.to.value, fields.from.value];
  form.dispatchEvent(new Event("input"));
};
