"""Generating, shrinking and sorting programs, with made-up builds that only read their text."""

import ast
import itertools

import pytest
from support import made_up_results, raised, returned, write_cases

from torchmatrix.changes.change import Change
from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.programs import with_choices
from torchmatrix.corpus.triggers import Detection, Triggers
from torchmatrix.explore.api_names import IN_PLACE
from torchmatrix.explore.edits import PASSES, complexity
from torchmatrix.explore.findings import Finding, group
from torchmatrix.explore.generator import generate
from torchmatrix.explore.grammar import ROWS, SLOTS
from torchmatrix.explore.hunting import Hunt, OutOfTime, Suspect
from torchmatrix.explore.known import Known
from torchmatrix.explore.program import as_case, as_script, code_of, statements_of
from torchmatrix.explore.symptoms import Symptom, symptom_of
from torchmatrix.probe.cases import read_cases

PROGRAMS = [generate(0, index) for index in range(300)]
ZEROS, ONES = {"tensor": [0.0]}, {"tensor": [1.0]}
SECOND_TIME = "Trying to backward through the graph a second time"


def grad(value, name="x.grad"):
    return name, {"value": value}


class TestGenerating:
    def test_a_program_depends_on_its_seed_and_index_alone(self):
        assert generate(0, 7) == PROGRAMS[7]
        assert generate(1, 7) != PROGRAMS[7]
        assert len(set(map(code_of, PROGRAMS))) == len(PROGRAMS)

    def test_every_choice_of_every_row_is_python_3_8(self):
        for row in ROWS:
            for choices in itertools.product(*(range(len(options)) for options in row.options)):
                text = with_choices(row.code, choices).format(
                    new="new", n="", **dict.fromkeys(SLOTS, "old")
                )
                ast.parse(text, feature_version=(3, 8))
                assert "|" not in text

    def test_every_row_gets_used(self):
        unused = set(ROWS)
        for index in range(5000):
            unused -= {step.row for step in generate(0, index)}
            if not unused:
                break
        assert [row.code for row in unused] == []

    def test_the_script_and_the_case_hold_the_code_that_is_run(self, tmp_path):
        code = next(code for code in map(code_of, PROGRAMS) if code.needs)
        (tmp_path / "test_it.py").write_text(as_case(code, "it", "Does it?", "A comment"))
        (case,) = read_cases(tmp_path / "test_it.py")
        assert as_script(code).startswith(code.source)
        run = ast.parse(code.source).body[-1]
        assert list(map(ast.dump, case.function.body)) == list(map(ast.dump, run.body))
        assert (case.needs, case.found_by) == (list(code.needs), "explore")

    def test_edits_leave_no_variable_undefined_even_when_piled_up(self):
        for program, edits_of in itertools.product(PROGRAMS[:25], PASSES):
            piled = program
            for edit in edits_of(program):
                piled = edit(piled)
                for edited in (edit(program), piled):
                    made = set()
                    for step in edited:
                        assert {source for _, source in step.inputs} <= made
                        made |= {step.id} if step.row.makes else set()
                    statements_of(edited)


@pytest.mark.parametrize(
    "before, after, expected",
    [
        (returned(grad(ZEROS)), returned(grad(None)), ("numbers to None", "grad")),
        (
            returned(grad([ONES, ZEROS], "layer2.grad")),
            returned(grad([ONES, None], "layer2.grad")),
            ("numbers to None", "grad"),
        ),
        (returned(grad(ZEROS)), raised("Later", grad(ONES)), ("numbers to numbers", "")),
        (returned("a"), returned("full hook 2", "a"), ("more events", "full hook")),
        (returned("a", "b", "b"), returned("a", "b"), ("fewer events", "b")),
        (returned("a", "b"), returned("b", "a"), ("order", "a and b")),
        (
            returned("a"),
            raised("Node 3 is old"),
            ("now fails", "RuntimeError: Node _ is old"),
        ),
        (raised("No"), raised("Later", "a"), ("no longer fails", "RuntimeError: No")),
        (returned(), {"outcome": "crashed", "reason": "SIGSEGV"}, ("now fails", "a crash")),
        (returned(grad({"tensor": [1.0]})), returned(grad({"tensor": [1.0001]})), None),
        (raised("No", grad({"tensor": [1.0]})), raised("No", grad({"tensor": [1.0001]})), None),
        (raised("One wording"), raised("Another"), None),
        ({"outcome": "unavailable", "reason": "torch.x"}, returned("a"), None),
        ({"outcome": "failed", "reason": "timed out"}, returned("a"), None),
    ],
)
def test_the_symptom_is_the_first_point_of_difference(before, after, expected):
    symptom = symptom_of(before, after)
    assert (symptom and symptom[:2]) == expected


def hunt_where(*triggers, programs=PROGRAMS):
    """The newer build observes None in each program that has all the words of a trigger."""

    def ask(codes):
        hit = [any(all(word in code.source for word in t) for t in triggers) for code in codes]
        return [
            [returned(grad(ZEROS)) for _ in codes],
            [returned(grad(None if differs else ZEROS)) for differs in hit],
        ]

    hunt = Hunt(ask)
    hunt.search(programs)
    return hunt


class TestHunting:
    def test_many_differences_shrink_to_the_one_smallest_program(self):
        hunt = hunt_where(["retain_grad"])
        (suspect,) = hunt.suspects
        assert hunt.differences > 10
        assert statements_of(suspect.program).splitlines() == [
            "x = torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)",
            "x.retain_grad()",
        ]
        assert suspect.words == {"retain_grad"}

    def test_a_common_cause_does_not_hide_a_rare_one_with_its_symptom(self):
        both = [p for p in PROGRAMS if "zero_grad" in statements_of(p)]
        hunt = hunt_where(["zero_grad"], ["retain_grad"], programs=both)
        assert [suspect.words for suspect in hunt.suspects] == [{"zero_grad"}, {"retain_grad"}]

    def test_shrinking_keeps_the_symptom(self):
        def ask(codes):
            newer = [
                returned(grad(None)) if "retain_grad" in code.source else raised("Another")
                for code in codes
            ]
            return [[returned(grad(ZEROS))] * len(codes), newer]

        original = next(p for p in PROGRAMS if "retain_grad" in statements_of(p))
        hunt = Hunt(ask)
        hunt.search([original])
        (suspect,) = hunt.suspects
        assert "retain_grad" in statements_of(suspect.program)
        assert complexity(suspect.program) < complexity(original)

    def test_nothing_is_asked_after_the_deadline(self):
        with pytest.raises(OutOfTime):
            Hunt(pytest.fail, deadline=0).search(PROGRAMS[:1])


CASES = """
@case("Zeros?", causes={"2.0": "sets-none"})
def test_zeros(observe): ...

@case("Twice?", causes={"2.0": "frees"})
@pytest.mark.parametrize("op", ["mean", "sum"])
def test_twice(observe, op): ...
"""
OLD, NEW, NEWER = (made_up_results(version, {}) for version in ("1.13.1", "2.0.1", "2.1.2"))
TO_NONE = Symptom("numbers to None", "grad")
FAILS = Symptom("now fails", f"RuntimeError: {SECOND_TIME}", True)


def change(before=OLD, after=NEW, kind=Kind.SILENT):
    return Change(None, kind, before, after, "", "")


def test_a_finding_is_known_by_a_trigger_that_fires_for_a_published_change(tmp_path):
    corpus = load_corpus([write_cases(tmp_path / "test_some.py", CASES)])

    def results(version, *cells):
        pairs = zip(corpus.cases.values(), cells, strict=True)
        return made_up_results(version, {c.id: cell | {"digest": c.digest} for c, cell in pairs})

    later = returned(grad(None, "after")), raised(SECOND_TIME), returned()
    published = [
        results("1.13.1", returned(grad(ZEROS, "after")), returned(), returned()),
        results("2.0.1", *later),
        results("2.1.2", *later),
    ]
    declared = [
        Detection("sets-none", "", tmp_path, "idle"),
        Detection("frees", "", tmp_path, "any_op"),
        Detection("frees", "", tmp_path, "of_sum", ("twice[op=sum]",)),
    ]
    triggers = Triggers({"sets-none": declared[:1], "frees": declared[1:]})
    known = Known(Findings(corpus, published), triggers)
    idle, any_op, of_sum = ((one.cause, one.trigger) for one in declared)

    def case_of(found, *fired):
        explanation = known.explanation(found, fired)
        return explanation and (explanation.case.id, explanation.cause)

    assert known.causes_at(change().boundary) == {"sets-none", "frees"}
    assert known.causes_at(change(NEW, NEWER).boundary) == set()
    assert case_of(change(), idle, any_op) == ("zeros", "sets-none")
    assert case_of(change(OLD, NEWER), idle) == ("zeros", "sets-none")
    assert case_of(change(kind=Kind.BREAKS), idle, any_op) == ("twice[op=mean]", "frees")
    assert case_of(change()) is None
    assert case_of(change(NEW, NEWER), idle) is None  # another boundary
    assert case_of(change(kind=Kind.BREAKS), idle) is None  # that cause raises nothing
    assert case_of(change(kind=Kind.BREAKS), of_sum) is None  # that parameter does not change


def test_findings_with_one_cause_are_grouped():
    programs = iter(PROGRAMS)

    def finding(symptom, *words, at=None, known=None):
        suspect = Suspect(next(programs), symptom, frozenset(words))
        return Finding(suspect, at or change(), symptom, known)

    lead = finding(TO_NONE, "zero_grad")
    variant = finding(TO_NONE, "zero_grad", "adam")
    hooked = finding(FAILS, "full_hook", "no_grad")
    checkpointed = finding(FAILS, "full_hook", "checkpoint", "backward")
    apart = [
        finding(TO_NONE, "zero_grad", at=change(NEW, NEWER)),
        finding(TO_NONE, "retain_grad"),
        finding(FAILS, "relu", IN_PLACE, "backward"),
        finding(FAILS, "norm", IN_PLACE, "backward"),
    ]
    explained = finding(TO_NONE, known=change())
    groups = group([variant, checkpointed, explained, lead, hooked, *apart])
    assert {found: found.variants for found in groups} == {
        lead: [variant],
        hooked: [checkpointed],
        explained: [],
        **{found: [] for found in apart},
    }
    assert groups[-1] is explained
