// corpus/search/ranking.py, function for function. A test holds the two together.
"use strict";

const KINDS = { silent: ["silent"], breaks: ["breaks", "removed"] };
const phrases = data.phrases;
const messages = data.texts.map(reading);
const vague = new Set(["", ...data.filler, ...Object.values(data.vague).flat()]);
const nodesIn = (text) => [...text.matchAll(pattern("node"))].map((match) => match[1]);
const isPythons = (text) => has("pythons", text) && has("name", text);
const rewritten = (text) => data.rewrites.find(([source]) => new RegExp(source).test(text))?.[1];
const part = (heading, hits = [], note = "") => ({ heading, hits, note });
const hitsOf = (sections) => [...new Map(sections.flatMap(({ hits }) => hits).map((hit) => [hit.entry, hit])).values()];

function answer(text) {
  const [inTorch, pasted, opening] = [has("frame", text), pastedIn(text), text.slice(0, 10000)];
  if (pasted.length) return toMessages(pasted, inTorch);
  if (rewritten(text) || has("traceback", text) || isPythons(text)) return toMessages([asPasted("", text)], inTorch);
  if (matches("word", opening).length <= rules.mostWords) return toWords(text);
  const hits = best(joinHits(byMessage(asPasted("", text), inTorch), new Map()));
  const complaint = !hits.length && complaintIn(opening);
  return [complaint && says("upgrade", opening) ? common(complaint) : part("", hits, hits.length ? "" : phrases.words)];
}

function toMessages(pasted, inTorch) {
  const sections = pasted.map((one) => sectionAbout(one, ofMessage(one, inTorch)));
  if (sections.length === 1) return [{ ...sections[0], heading: "" }];
  const unknown = sections.slice(1).filter(({ hits }) => !hits.length);
  const spare = Math.max(0, rules.mostMessages - sections.length + unknown.length);
  const leftOut = new Set(unknown.slice(spare));
  const rest = leftOut.size ? [part("", [], phrases.rest.replace("{number}", leftOut.size))] : [];
  return [...sections.filter((section) => !leftOut.has(section)), ...rest];
}

function ofMessage(pasted, inTorch) {
  const words = rewritten(pasted.text);
  return best(joinHits(byMessage(pasted, inTorch), words ? byWords(words, 100) : new Map()));
}

function toWords(typed) {
  const [span, text] = [spanIn(typed), withoutReleases(typed)];
  const complaint = complaintIn(span ? `${text} upgrade` : text);
  const own = matches("word", text).map(plain).filter((word) => !vague.has(word));
  const isVague = own.length <= rules.mostUnknown && !own.some((word) => index.stems.has(word));
  if (span && !own.length && !(complaint && says("subject", text))) {
    return [changesIn(span, data.leads.filter((lead) => isIn(stepOf(lead), span)).map(ofLead))];
  }
  if (complaint && isVague) return commonIn(complaint, span);
  const isMessage = matches("word", typed).length >= rules.shortestMessage;
  const hits = joinHits(isMessage ? byMessage(asPasted("", typed), false) : new Map(), byWords(text, rules.leastShare));
  const sections = byRelease(hits, span);
  if (!(complaint && (span || says("upgrade", text)))) return sections;
  if (!hitsOf(sections).length) return commonIn(complaint, span);
  if (hits.every(({ score }) => score < rules.telling)) return [common(complaint), part(phrases.byWords, best(hits))];
  return [...sections, part("", [], phrases.check)];
}

const stepOf = (lead) => data.entries[lead.entry].steps[lead.step];
const isIn = (step, span) => step.releases.some((release) => span.releases.includes(release));
const ofLead = (lead) => ({ entry: data.entries[lead.entry], score: 0, cause: stepOf(lead).cause });

function common(kind, span) {
  const leads = data.leads.filter((lead) =>
    lead.is_pressing && KINDS[kind].includes(stepOf(lead).kind) && (!span || isIn(stepOf(lead), span)));
  return part(span ? `${phrases[kind]} ${span.name}` : phrases[kind], leads.map(ofLead), phrases.check);
}

function commonIn(kind, span) {
  const named = common(kind, span);
  if (!span || !named.hits.length) return [common(kind)];
  const others = common(kind).hits.filter((hit) => !named.hits.some(({ entry, cause }) => entry === hit.entry && cause === hit.cause));
  return others.length ? [named, part(phrases.others, others)] : [named];
}

function joinHits(alike, words) {
  return data.entries.flatMap((entry, place) => {
    if (!alike.has(place) && !words.has(place)) return [];
    const hit = alike.get(place) ?? { entry, score: 0, cause: entry.cause, likeness: 0 };
    return { ...hit, score: hit.score + (words.get(place) ?? 0) };
  });
}

function byMessage(pasted, inTorch) {
  const found = new Map();
  if (has("anyones", pasted.text) && !inTorch) return found;
  const query = reading(pasted.text);
  const scores = messages.map((message) => likeness(query, message));
  const least = Math.max(rules.least, Math.max(0, ...scores) - rules.margin);
  const scoreOf = ({ text, raised }) => scores[text] - (pasted.type && raised === pasted.isWarning ? rules.otherSort : 0);
  const nodes = new Set(nodesIn(pasted.text));
  for (const [place, entry] of data.entries.entries()) {
    const alike = entry.wordings.filter(({ text }) => scores[text] >= least);
    if (!alike.length) continue;
    const wording = alike.reduce((one, other) => (scoreOf(other) > scoreOf(one) ? other : one));
    const shared = alike.flatMap(({ text }) => nodesIn(data.texts[text])).filter((node) => nodes.has(node));
    const score = scoreOf(wording) + forNodes(entry, shared);
    found.set(place, { entry, score, cause: wording.cause, wording, likeness: score });
  }
  return found;
}

function byWords(text, leastShare) {
  const lifted = ([place, score]) => [place, Math.floor((score * data.entries[place].lift) / 100)];
  return new Map([...wordScores(text, leastShare)].map(lifted));
}

function sectionAbout(pasted, hits) {
  const [said, most] = [pasted.text.trim().split("\n")[0].trim(), rules.longestHeading];
  const heading = `${pasted.type}: ${said.slice(0, most)}${said.length > most ? "..." : ""}`;
  return part(heading, hits, hits.length ? "" : phrases[pasted.isWarning ? "warning" : "error"]);
}

function byRelease(hits, span) {
  const all = best(hits);
  if (!span || !all.length) return [part("", all, all.length ? "" : phrases.words)];
  const inside = best(inSpan(hits, span));
  const others = all.filter((hit) => !inside.some(({ entry }) => entry === hit.entry));
  return [changesIn(span, inside), ...(others.length ? [part(phrases.others, others)] : [])];
}

function changesIn(span, hits) {
  return part(`${phrases.changes} ${span.name}`, hits, hits.length ? "" : phrases[span.releases.length ? "unchanged" : "unmeasured"]);
}

function inSpan(hits, span) {
  return hits.flatMap((hit) => hit.entry.steps.filter((step) => isIn(step, span)).slice(0, 1).map(({ cause }) => ({ ...hit, cause })));
}

function best(found) {
  const top = Math.min(100, Math.max(0, ...found.map((hit) => hit.score)));
  const least = Math.max(rules.leastByWords, Math.floor((top * rules.wordMargin) / 100));
  const releases = (hit) => hit.wording?.releases ?? 0;
  const hits = found.filter((hit) => hit.score >= least)
    .sort((a, b) => b.score - a.score || a.entry.library - b.entry.library || releases(b) - releases(a));
  const first = hits[0]?.wording && hits.find((hit) => hit.likeness >= hits[0].likeness && hit.entry.has_way_out);
  return first ? [first, ...hits.filter((hit) => hit !== first)] : hits;
}

function forNodes(entry, shared) {
  const isSubject = shared.some((node) => entry.id.split("-").includes(node.toLowerCase()));
  return rules.node * ((shared.length > 0) + isSubject);
}
