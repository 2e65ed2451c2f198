"use strict";

const [FIRST_HITS, FIRST_IN_A_SECTION] = [20, 5];
const EXAMPLES = ["register_full_backward_hook", "backward through the graph a second time", "zero_grad None"];

function card({ entry, wording, cause }, heading) {
  const changes = entry.steps.map(({ kind, label }) => [badge(kind, `${kind} ${label}`), " "]);
  return element("li.panel",
    element(heading, caseLink(entry)),
    wording && element("p.sentence", element("b", wording.where), ": ", prose(wording.gist)),
    changes.length && element("p.detail", element("b", "Changes"), " ", element("span", changes)),
    cause && detail(`Cause: ${cause}`),
    entry.advice.map(detail));
}

function section({ heading, hits, note }, place, sections) {
  const most = sections.length > 1 ? FIRST_IN_A_SECTION : FIRST_HITS;
  return element("section",
    heading && element("h2", prose(heading)),
    note && element("p.notice", prose(note)),
    hits.length && cardList(hits, (hit) => card(hit, heading ? "h3" : "h2"), most, `cards-${place}`));
}

function examples() {
  const link = (q) => Object.assign(element("a", q), { href: `#${new URLSearchParams({ q })}` });
  const links = EXAMPLES.filter((q) => hitsOf(answer(q)).length).map((q, i) => [i && ", ", link(q)]);
  return element("p", links.length && ["For example: ", links]);
}

// The APIs of the sweep that a query names, as sweep/diff.py finds them.
function sweptApis(q) {
  if (!data.sweep) return null;
  const missing = [...q.matchAll(new RegExp(data.sweep.missingApi, "g"))].map((match) => match[1]);
  const words = missing.length ? missing : q.match(/[\w.]+/g) ?? [];
  if (words.length > data.sweep.longestQuery) return null;
  const names = new Set(words.map((word) => word.split(".").at(-1).replaceAll("_", "").toLowerCase()));
  const known = [...names].filter((name) => Object.hasOwn(data.sweep.apis, name));
  const links = known.flatMap((name) => Object.entries(data.sweep.apis[name])).map(([api, changes]) => {
    const href = `sweep.html#${new URLSearchParams({ q: api, unchanged: "on" })}`;
    return element("li", Object.assign(element("a", element("code", api)), { href }), `: ${counted(changes, "change")}`);
  });
  return links.length ? element("section", element("h2", "In the sweep"), element("ul", links)) : null;
}

let latestQuery;

async function showApis(q, hasHits) {
  latestQuery = q;
  const cards = await apiAnswers(q).then((answers) => answers.map(apiCard),
    () => [element("li.panel", "The table of APIs could not be loaded from the folder apis/ beside this page.")]);
  if (q !== latestQuery) return;
  $("#apis").replaceChildren(cards.length ? element("ol.cards", cards) : "");
  if (cards.length && !hasHits) for (const part of $$("#totals, #answer")) part.replaceChildren();
}

keepInAddress($("form"), ({ q = "" }) => {
  setText($("textarea"), q);
  q = asTyped(q);
  const sections = answer(q);
  const found = hitsOf(sections).length;
  const isEmpty = !found && sections.length === 1 && !sections[0].heading;
  const none = q.trim() && (isEmpty ? sections[0].note : "No case matches");
  $("#totals").replaceChildren(...prose(found ? `${counted(found, "case")} found` : none));
  $("#answer").replaceChildren(...(isEmpty ? [examples()] : sections.map(section)));
  $("#swept").replaceChildren(sweptApis(q) ?? "");
  showApis(q, !isEmpty);
});
