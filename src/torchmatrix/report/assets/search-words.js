// The queries of corpus/search/words.py, function for function, on the index that it made.
"use strict";

const index = {
  stems: new Map(data.index.stems),
  synonyms: new Map(data.index.synonyms),
  scores: new Map(data.index.scores.map(([stem, scores]) => [stem, new Map(scores)])),
  worths: new Map(data.index.worths),
};
const complaining = new Set(Object.entries(data.vague).flatMap(([group, words]) => (group === "subject" ? [] : words)));
const scaled = (scores, share) => new Map([...scores].map(([place, score]) => [place, Math.floor((score * share) / 100)]));

function wordScores(text, leastShare) {
  const typed = matches("word", text);
  const wanted = [...new Set(typed)].filter((word) => plain(word) && !data.filler.includes(plain(word)));
  const [totals, matched] = [new Map(), new Map()];
  const add = (sums, place, amount) => sums.set(place, (sums.get(place) ?? 0) + amount);
  let whole = 0;
  const naming = wanted.filter((word) => !complaining.has(plain(word)));
  for (const word of wanted) {
    const [scores, worth] = ofWord(word);
    if (naming.length && !naming.includes(word)) {
      for (const [place, score] of scaled(scores, rules.vague)) add(totals, place, score);
      continue;
    }
    for (const [place, score] of scores) {
      add(totals, place, score);
      add(matched, place, worth);
    }
    whole += worth;
  }
  for (const pair of typed.slice(1).map((word, i) => plain(typed[i]) + plain(word))) {
    if (!index.stems.has(pair)) continue;
    for (const [place, score] of scaled(ofStem(index.stems.get(pair)), 50)) add(totals, place, score);
  }
  const enough = [...matched].filter(([, worth]) => 100 * worth >= leastShare * whole);
  return new Map(enough.map(([place, worth]) => [place, Math.floor((100 * totals.get(place) * worth) / (whole * whole))]));
}

function ofWord(word) {
  const [form, parts] = [plain(word), partsOf(word)];
  const stems = index.stems.has(form) ? [index.stems.get(form)] : guesses(form);
  const found = stems.map(ofStem);
  if (parts.length > 1) {
    const each = parts.map((part) => ofStem(index.stems.get(part)));
    const shared = [...each[0].keys()].filter((place) => each.every((scores) => scores.has(place)));
    const mean = (place) => Math.floor(each.reduce((sum, scores) => sum + scores.get(place), 0) / each.length);
    found.push(new Map(shared.map((place) => [place, mean(place)])));
  }
  const worths = stems.filter((stem) => index.worths.has(stem)).map((stem) => index.worths.get(stem));
  return [bestOf(found), worths.length ? Math.min(...worths) : data.index.unknown];
}

function ofStem(stem) {
  const others = (index.synonyms.get(stem) ?? []).filter((other) => index.scores.has(other));
  const lessened = others.map((other) => {
    const theirs = index.worths.get(other);
    const worth = Math.min(theirs, index.worths.get(stem) ?? theirs);
    return scaled(index.scores.get(other), Math.floor((rules.synonym * worth) / theirs));
  });
  return bestOf([index.scores.get(stem) ?? [], ...lessened]);
}

function guesses(form) {
  const slips = form.length >= rules.shortestTypo ? withALetterLess(form) : [];
  const isLike = ([word, stem]) => {
    if (form.length >= rules.shortestStart && word.startsWith(form)) return true;
    if (stem.length >= rules.shortestStart && form.startsWith(stem)) return form.length - stem.length <= rules.longestEnding;
    const isNear = word[0] === form[0] && Math.abs(word.length - form.length) <= 1;
    return isNear && withALetterLess(word).some((slip) => slips.includes(slip));
  };
  return [...new Set([...index.stems].filter(isLike).map(([, stem]) => stem))];
}

function withALetterLess(word) {
  return word.length < 40 ? Array.from({ length: word.length + 1 }, (_, i) => word.slice(0, i) + word.slice(i + 1)) : [];
}

function bestOf(found) {
  const best = new Map();
  for (const scores of found) {
    for (const [place, score] of scores) best.set(place, Math.max(best.get(place) ?? 0, score));
  }
  return best;
}
