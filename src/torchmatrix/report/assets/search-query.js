// corpus/search/query.py, function for function.
"use strict";

const asTyped = (text) => text.replace(pattern("colour"), "").replaceAll("\xa0", " ");
const has = (name, text) => pattern(name).test(text);
const releasePattern = () => new RegExp(data.patterns.release, "gi");
const withoutReleases = (text) => text.replace(releasePattern(), " ");
const says = (group, text) => matches("word", text).some((word) => data.vague[group].includes(plain(word)));
const asPasted = (type, text) => ({ type, text, isWarning: type.endsWith("Warning") });

function pastedIn(text) {
  const found = [...text.matchAll(pattern("message"))].map(([, type, said]) => asPasted(type, said));
  const distinct = new Map();
  for (const one of found.reverse().sort((a, b) => a.isWarning - b.isWarning)) {
    const key = (one.type + one.text.split("\n")[0]).replace(/\d+/g, "");
    if (!distinct.has(key)) distinct.set(key, one);
  }
  return [...distinct.values()];
}

function spanIn(text) {
  const numbers = (release) => [...release.match(/\d+/g).map(Number), 999];
  const compare = (a, b) => compareNumbers(numbers(a), numbers(b));
  const names = [...text.matchAll(releasePattern())].map((match) => match[1]).filter(Boolean).sort(compare);
  if (!names.length) return null;
  const [low, high] = [names[0], names.at(-1)];
  const reached = data.releases.filter((release) => compare(release, high) <= 0);
  const minor = (release) => numbers(release).slice(0, 2).join();
  if (low === high) return { name: `in ${low}`, releases: reached.filter((release) => minor(release) === minor(low)) };
  return { name: `from ${low} to ${high}`, releases: reached.filter((release) => compare(release, low) > 0) };
}

function complaintIn(text) {
  if (says("silent", text) && (says("subject", text) || says("upgrade", text))) return "silent";
  return says("breaks", text) && says("upgrade", text) ? "breaks" : null;
}
