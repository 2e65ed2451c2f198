// Looks up what `torchmatrix diff` answers. upgrades.py describes the data.
"use strict";

const spanOf = (spans, at) => spans.findIndex(([low, high]) => low <= at && at <= high);
const filled = (phrase, values) => phrase.replace(/\{(\w+)\}/g, (_, name) => values[name]);

for (const { changes } of data.series) {
  for (const change of changes) {
    for (const name of ["sentence", "headline", "status"]) change[name] = data.texts[change[name]];
  }
}

// `from` and `to` are places in `series.versions`. `matches` gets a case, and its change if any.
function lookUpDiff(series, from, to, withWording, matches = () => true) {
  const found = { changes: [], changedBack: [], notMeasured: [] };
  series.cases.forEach(({ stretches, pairs }, index) => {
    const about = data.cases[index];
    const ends = [from, to].map((at) => spanOf(stretches, at));
    if (ends.includes(-1) && matches(about)) found.notMeasured.push(about);
    const [changes, changedBack] = (pairs[ends.join(" ")] ?? [[], []]).map((numbers) =>
      numbers.map((number) => series.changes[number]).filter((change) => matches(about, change)));
    found.changes.push(...changes);
    found.changedBack.push(...changedBack);
  });
  return {
    groups: groupByCause(found.changes.filter(({ kind }) => withWording || kind !== "wording")),
    changedBack: groupByCause(found.changedBack),
    notMeasured: found.notMeasured,
  };
}

// In the order of cards_of. group_by_cause has numbered the groups and the changes within each.
function groupByCause(changes) {
  const groups = new Map();
  for (const change of changes.sort((a, b) => a.order - b.order)) {
    if (!groups.has(change.group)) groups.set(change.group, []);
    groups.get(change.group).push(change);
  }
  const rank = ([lead]) => data.kinds.indexOf(lead.kind);
  const countFamilies = (cases) => new Set(cases.map(({ family }) => family)).size;
  const reported = new Map();
  const families = new Map();
  for (const group of groups.values()) {
    const cases = group.map((change) => data.cases[change.case]);
    reported.set(group, countFamilies(cases.filter((found) => found.reported)));
    families.set(group, countFamilies(cases));
  }
  const id = ([lead]) => data.cases[lead.case].id;
  return [...groups.values()].sort(
    (a, b) =>
      rank(a) - rank(b) ||
      a[0].rarity - b[0].rarity ||
      reported.get(b) - reported.get(a) ||
      families.get(b) - families.get(a) ||
      a[0].after - b[0].after ||
      (id(a) < id(b) ? -1 : 1),
  );
}

// The advice and the price of a group of changes, as edits.py chooses them.
function lookUpEdit(series, from, to, [lead, ...others]) {
  if (!lead.needsEdit) return {};
  const is = (spans, at) => spanOf(spans, at) >= 0;
  const rank = ({ keeps, holds }) => 2 * !is(keeps, from) + !is(holds, from);
  const ranked = (edits) => edits.toSorted((a, b) => rank(a) - rank(b));
  const editsOf = (change) => ranked(series.cases[change.case].remedies
    .filter(({ holds }) => is(holds, to)).map((remedy) => ({ ...remedy, about: data.cases[change.case] })));
  const [{ remedies }, about] = [series.cases[lead.case], data.cases[lead.case]];
  const names = remedies.flatMap((remedy) => remedy.names);
  const borrowed = others.filter(({ needsEdit }) => needsEdit).flatMap(editsOf);
  const akin = borrowed.filter((edit) => edit.names.some((name) => names.includes(name)))
    .sort((a, b) => data.texts[a.title].length - data.texts[b.title].length);
  const [best] = ranked([...editsOf(lead), ...akin]);
  const [start, end] = [from, to].map((at) => series.versions[at]);
  const phrase = (name) => name && filled(data.editPhrases[name], { start, end, case: best?.about.id });
  const joined = (...parts) => parts.filter(Boolean).join(" ");
  if (!best) return remedies.length || about.noRemedy ? { advice: joined(phrase("none"), about.noRemedy) } : {};
  const holdsToday = is(best.holds, from);
  const aim = is(best.keeps, from) ? "keeps" : holdsToday ? "alike" : "there";
  const remarks = [!holdsToday && "only there", is(best.warns, to) && "warns", best.about !== about && "borrowed"];
  const advice = joined(phrase(aim), data.texts[best.title], ...remarks.map(phrase));
  return { advice, price: data.texts[best.price], page: best.about.page };
}

// The further cases that now fail, one for each way in which they do.
function failuresOf([lead, ...others]) {
  const told = new Set([lead.sentence]);
  return others.filter(({ kind, sentence }) => data.failing.includes(kind) && !told.has(sentence) && told.add(sentence));
}

// As seed_text.py answers. `named` maps each API that draws other numbers to its page.
function lookUpSeeds(series, from, to) {
  const swept = [from, to].map((at) => data.sweep?.versions.indexOf(series.versions[at]) ?? -1);
  const draws = !swept.includes(-1) && data.sweep.draws;
  if (from === to || !(draws || data.cases.some(({ seeded }) => seeded))) return null;
  const named = new Map();
  const silent = [];
  let same = 0;
  series.cases.forEach(({ stretches, pairs, alike }, index) => {
    if (!data.cases[index].seeded) return;
    const [i, j] = [from, to].map((at) => spanOf(stretches, at));
    const changes = (pairs[`${i} ${j}`]?.[0] ?? []).map((number) => series.changes[number]);
    silent.push(...changes.filter(({ kind }) => kind === "silent"));
    same += alike[i]?.[j] ?? 0;
  });
  for (const change of silent.sort((a, b) => a.rarity - b.rarity)) {
    const { seeded, page } = data.cases[change.case];
    if (!named.has(seeded)) named.set(seeded, page);
  }
  for (const { name, api, starts, differing } of draws || []) {
    const ends = swept.map((at) => starts.findLastIndex((start) => start <= at));
    const state = new URLSearchParams({ from: series.versions[from], to: series.versions[to], area: "seeded", q: api });
    if (differing.includes(ends.join(" ")) && !named.has(name)) named.set(name, `sweep.html#${state}`);
  }
  const { answers } = data.seeds;
  const compared = [same && counted(same, "seeded case"), draws && answers.sweep].filter(Boolean).join(" and ");
  return { named, answer: named.size ? answers.no : compared ? filled(answers.yes, { compared }) : answers.unknown };
}
