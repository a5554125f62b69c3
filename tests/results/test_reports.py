"""Reports as users see them: real runs through the command line, in every format."""

import base64
import hashlib
import io
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace
from servers import in_turn, openai_reply, serve

from steelyard.analysis.report import Report
from steelyard.core.views import CaseView, Check
from steelyard.reports import html, junit, markdown, terminal

PASS, BLOCK, BAD_INPUT, REVIEW, INVALID = range(5)
FORMATS = ["terminal", "markdown", "junit", "html"]
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
GRADER = """
from steelyard import Abstain

def grade(case, output):
    if output.value == "throw":
        raise RuntimeError("the judge is down")
    return Abstain("no evidence") if output.value == "abstain" else output.value == "yes"
"""
PIECES = [
    *"\\`*_[]()<>|~&$#@:!-+=.1a \"'\n\r\t\0\x1b\x9b\u202e\uffff退",
    *["::error::", "##[error]", "##vso[x]", "<script>", "]]>", "&amp;", "@team", "#12", ":tada:"],
    *["https://a.example", "www.a.example", "![i](u)", "`steelyard run`", "\n\n# ", "word " * 9],
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join)


class Page(HTMLParser):
    """What a reader sees, the part of it that is outside code, and the elements."""

    def __init__(self, source):
        super().__init__()
        self.elements, self.open, self.parts, self.prose = [], [], [], ""
        self.feed(source)
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        self.open.append(tag)

    def handle_endtag(self, tag):
        while self.open.pop() != tag:
            pass

    def handle_data(self, data):
        if self.open[-1:] not in (["style"], ["title"]):
            self.parts.append(data)
            self.prose += " " if "code" in self.open else data

    @property
    def tags(self):
        return [tag for tag, _ in self.elements]


def snapshot(name):
    return (Path(__file__).parent / "snapshots" / name).read_text(encoding="utf-8")


def cases(*outputs, **columns):
    return [
        {"id": f"c{n}", "input": f"Question {n}?", "expected": "yes", "output": output}
        | {name: values[n - 1] for name, values in columns.items()}
        for n, output in enumerate(outputs, 1)
    ]


def graded(project, *outputs, **spec):
    project.write("checks.py", GRADER)
    evaluator = {"type": "python", "name": "judge", "function": "checks.py:grade"}
    return project.run(cases(*outputs), evaluators=[evaluator], **spec)


def regression(project):
    """The total rises while a critical case, and its slice, fall."""
    columns = {"slice": ["lookup"] * 3 + ["policy"] * 2, "critical": [False] * 4 + [True]}
    before = project.run(cases("no", "never", "no", "yes", "yes", **columns), "--label", "main")
    after = cases("yes", "yes", "no", "yes", "borrow a login", **columns)
    return before.json["run"], project.run(after, "--baseline", "main").json["run"]


def show(project, format, *args):
    result = project.cli("show", "latest", "--format", format, *args)
    assert result.out, result.err
    return result.out


def read(source, format):
    """A report's words, with its markup and layout taken away."""
    if format == "junit":
        return " ".join(" ".join(ElementTree.fromstring(source).itertext()).split())
    if format == "terminal":
        return " ".join(source.split())
    return Page(GITHUB.render(source) if format == "markdown" else source).text


def everywhere(project):
    return [read(show(project, format), format) for format in FORMATS]


def stored(project):
    report = msgspec.json.decode(show(project, "json"), type=Report)
    return report, msgspec.convert(project.export(), list[CaseView])


def written(module, report, views):
    module.write(report, views, file := io.StringIO())
    return file.getvalue()


def rendered(report, views):
    files = (written(module, report, views) for module in (markdown, junit, html))
    return dict(zip(FORMATS, [terminal.render(report), *files], strict=True))


def saying(text, report, view):
    """The report and the case, with `text` wherever a user's words can go."""
    side = replace(view.baseline, reason=text)
    words = {"id": text, "reason": text, "failure": text, "slice": text, "baseline": side}
    trials = [replace(view.trials[0], output=text, reason=text)]
    view = replace(view, input=text, trials=trials, metadata={text: text}, **words)
    report = replace(
        report,
        experiment=text,
        label=text,
        notes=[text],
        checks=[Check("rule", "BLOCK", text)],
        highlights=[view],
        slices={text: report.slices["policy"]},
        evaluators={text: report.evaluators["equals"]},
    )
    return report, view


@pytest.fixture
def blocked(project):
    regression(project)
    report, views = stored(project)
    return report, next(view for view in views if view.id == "c5")


def test_a_small_passing_run_is_quiet(project):
    run = project.run(cases("yes", "yes", "yes")).json["run"]
    assert show(project, "terminal").replace(run, "RUN") == snapshot("quiet.txt")


def test_a_blocked_run_in_the_terminal(project):
    before, after = regression(project)
    assert show(project, "terminal").replace(before, "OLD").replace(after, "NEW") == snapshot(
        "blocked.txt"
    )


def test_a_blocked_run_in_markdown(project):
    before, after = regression(project)
    assert show(project, "markdown").replace(before, "OLD").replace(after, "NEW") == snapshot(
        "blocked.md"
    )


def test_every_format_leads_with_the_decision_and_shows_the_fall(project):
    regression(project)
    for text in everywhere(project):
        assert text.startswith("BLOCK")
        assert text.index("(rule: critical_regression)") < text.index("Results")
        assert "1 slice fell, although the overall pass rate rose: policy." in text
        assert text.index("policy 2/2 to 1/2 FELL") < text.index("lookup 0/3 to 2/3 rose")
        assert "The score went from 4.00 to 6.00" in text
        assert "borrow a login" in text


def test_run_writes_what_show_prints_and_always_the_same(project):
    files = ["--markdown", "r.markdown", "--junit", "r.junit", "--html", "r.html"]
    assert project.run(cases("yes", "不是"), *files).code == BLOCK
    for format in FORMATS[1:]:
        saved = (project.folder / f"r.{format}").read_text(encoding="utf-8")
        assert saved == show(project, format) == show(project, format)


def test_half_the_cases_unscored_shows_in_every_format(project):
    assert graded(project, *["yes"] * 5, *["throw"] * 5).code == INVALID
    for text in everywhere(project):
        assert text.startswith("INVALID")
        assert "Pass rate 100% 95% interval 47.8% to 100%, 5/10 scored" in text
        assert "Score 10.00 95% interval 4.78 to 10.00, 5/10 scored" in text
        assert "5/10, 5 errors" in text
        assert "the judge is down" in text


def test_a_run_with_nothing_scored_shows_no_zero(project):
    assert graded(project, "throw", "throw").code == INVALID
    for text in everywhere(project):
        assert "Pass rate unknown 0/2 scored Score unknown 0/2 scored" in text
        assert "Judge confidence unknown Nothing was scored." in text


def test_trials_give_both_chances_and_a_consistency(project):
    outputs = [{"id": "c1", "output": output} for output in ("yes", "yes", "yes", "no")]
    project.write("outputs.jsonl", outputs)
    project.run(cases(None), target={"type": "recorded", "path": "outputs.jsonl"}, trials=4)
    for text in everywhere(project):
        assert re.search(r"pass@k ?\) 75% 100% 100% 100% all pass \(pass\^k\) 75% 50% 25% 0%", text)
        assert "Consistency 0.00 Agreement between the target's trials" in text
        assert "3/4 trials passed" in text


def test_a_smoke_run_says_so_before_any_figure(project):
    project.run(cases("yes", "yes", "no"), "--limit", 2)
    for text in everywhere(project):
        assert text.index("This is a smoke run of 2 cases") < text.index("Results")


def test_a_run_that_stopped_early_says_so_and_vouches_for_no_slice(project):
    project.write("app.py", "def answer(input):\n    return 'yes'\n")
    target = {"type": "python", "function": "app.py:answer"}
    project.run(cases(*[None] * 200, slice=["odd", "even"] * 100), "--label", "main", target=target)
    assert project.run(None, "--baseline", "main", target=target, early_stop=True).code == PASS
    for text in everywhere(project):
        assert text.index("stopped early: 82 cases ran and 118 did not") < text.index("Results")
        assert text.count("not checked") == 2


def test_a_rule_with_many_reasons_leaves_room_for_the_rest(blocked):
    checks = [Check("slice_regression", "BLOCK", "Fell.")] * 200
    report = replace(blocked[0], checks=[*checks, Check("unsettled", "REVIEW", "Split.")])
    for format, source in rendered(report, []).items():
        assert "Split. (rule: unsettled) Not shown: 194 more reasons" in read(source, format)


def test_of_200_slices_the_fallen_one_comes_first(project):
    names = [f"s{n:03}" for n in range(200)]
    project.run(cases(*["no"] * 100, *["yes"] * 100, slice=names), "--label", "main")
    project.run(cases(*["yes"] * 199, "no", slice=names), "--baseline", "main")
    *short, page = everywhere(project)
    for text in (*short, page):
        assert "95% interval s199 1/1 to 0/1 FELL 100.0 points" in text
    assert all("Not shown: 180 more slices." in text for text in short)
    assert len(re.findall(r"s\d{3} [01]/1 to", page)) == 200


def test_a_case_shows_each_repeat_the_prompt_and_the_replies(project):
    replies = [json.dumps({"reason": f"Worth {n}.", "score": n}) for n in (8, 8, 9, 8, 2)]
    with serve(in_turn(*map(openai_reply, replies))) as server:
        model = {"name": "m", "base_url": server.url}
        judge = {"type": "judge", "model": model, "rubric": "Is it kind?", "scale": [0, 10]}
        project.run(cases("yes"), evaluators=[judge | {"repeats": 5}], concurrency=1)
    case = project.cli("show", "latest", "--case", "c1").out
    for text in (read(case, "terminal"), read(show(project, "html"), "html")):
        assert re.search(r"5 fail 2 dropped .{0,60}Worth 2\.", text)
        assert "With it the score would be 7.00" in text
        assert text.count("Prompt of repeat") == 1
        assert all(reply in text for reply in replies)
    assert "Is it kind?" in case
    for text in everywhere(project):
        assert "Evaluators 5 calls, cost unknown, tokens 50 in and 25 out" in text.replace(":", "")
        assert "With no repeat dropped or outvoted, the score is 7.00." in text
        assert "It is not accuracy." in text


def test_a_case_shows_the_baseline_and_the_confirmation_trials(project):
    target = {"type": "python", "function": "app.py:answer"}
    project.write("app.py", "def answer(input):\n    return 'yes'\n")
    project.run(cases(None, critical=[True]), "--label", "main", target=target)
    project.write("app.py", "def answer(input):\n    return 'borrow a login'\n")
    assert project.run(None, "--baseline", "main", target=target).code == BLOCK
    text = read(project.cli("show", "latest", "--case", "c1").out, "terminal")
    assert text.startswith("FAIL c1 regressed critical")
    assert "Trials of the baseline 5/5 passed Trial 1 pass" in text
    assert "Confirmation trials of this run 0/10 passed" in text
    assert text.count("| borrow a login") == 5 + 10


@pytest.mark.parametrize(
    ("outputs", "policy", "code", "elements"),
    [
        (["yes"], {}, PASS, [None, None]),
        (["no", "yes"], {}, BLOCK, ["failure", "failure", None]),
        (["abstain", "yes"], {}, REVIEW, ["failure", "skipped", None]),
        (["throw", "no"], {}, INVALID, ["error", "error", "failure"]),
        (["yes"], {"require": ["version"]}, BLOCK, ["failure", None]),
        (["no", "yes"], {"pass_rate": 0.5}, PASS, [None, "skipped", None]),
        (["throw", "yes"], {"pass_rate": 0.5, "errors": 0.5}, PASS, [None, "skipped", None]),
    ],
)
def test_junit_is_red_exactly_when_the_gate_is(project, outputs, policy, code, elements):
    assert graded(project, *outputs, policy=policy).code == code
    root = ElementTree.fromstring(show(project, "junit"))
    tests = {test.get("name"): test for test in root.iter("testcase")}
    names = ["release gate", *(f"c{n + 1}" for n in range(len(outputs)))]
    assert len(tests) == len(names)
    for name, element in zip(names, elements, strict=True):
        found = [child for child in tests[name] if child.tag != "system-out"]
        assert [child.tag for child in found] == ([element] if element else [])
        if found and code == PASS:
            assert found[0].get("message").startswith("Tolerated by the gate: ")
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for suite in (root, *root):
        for total, tag in totals.items():
            assert int(suite.get(total)) == len(list(suite.iter(tag)))


@pytest.mark.parametrize("output", ["=1+1", "<script>alert(1)</script>"])
def test_an_output_stays_text(project, output):
    project.run(cases(output))
    assert all(output in text for text in everywhere(project))
    assert "script" not in Page(show(project, "html")).tags
    assert "script" not in Page(GITHUB.render(show(project, "markdown"))).tags


def test_no_text_gives_a_terminal_or_a_ci_log_orders(blocked):
    @settings(max_examples=150)
    @given(TEXTS, st.integers(40, 100))
    def check(text, width):
        report, view = saying(text, *blocked)
        shown = [
            terminal.render(report, width=width),
            terminal.render_case(view, width=width),
            terminal.table([text, text], [[text, "x"], ["", text]], width=width),
        ]
        for line in "\n".join(shown).split("\n"):
            assert line.isprintable()
            assert not re.search(r"^\s*::|##\w*\[", line)

    check()


def test_no_text_changes_the_structure_of_a_file(blocked):
    def structure(text):
        report, view = saying(text, *blocked)
        files = rendered(report, [view])
        comment = Page(GITHUB.render(files["markdown"]))
        assert not re.search(r"@|://|www\.|#\d|:tada:", comment.prose)
        return (
            [tag for tag in comment.tags if tag != "code"],
            [element.tag for element in ElementTree.fromstring(files["junit"].encode()).iter()],
            [(tag, sorted(attrs)) for tag, attrs in Page(files["html"]).elements],
        )

    plain = structure("plain")

    @settings(max_examples=100)
    @given(TEXTS.filter(str.split))
    def check(text):
        assert structure(text) == plain

    check()


def test_markdown_shows_a_text_as_it_was_written(blocked):
    @settings(max_examples=200)
    @given(TEXTS.filter(lambda text: text.isprintable() and text.strip() and "yard" not in text))
    def check(text):
        comment = written(markdown, replace(blocked[0], notes=[text]), [])
        note = Page(GITHUB.render(comment.split("### Notes\n\n")[1].split("\n")[0]))
        assert "".join(note.parts).split() == text.split()

    check()


def test_markdown_fits_a_comment_and_keeps_every_section(blocked):
    report, view = saying("<😀|" * 5000, *blocked)
    names = [f"{n}{view.id}" for n in range(300)]
    report = replace(
        report,
        checks=report.checks * 300,
        notes=names,
        highlights=[view] * 300,
        slices=dict.fromkeys(names, report.slices[view.id]),
        evaluators=dict.fromkeys(names, report.evaluators[view.id]),
    )
    comment = written(markdown, report, (1 / 0 for _ in count()))
    assert len(comment.encode()) <= 65_536
    assert comment.startswith("## BLOCK")
    assert "(rule: rule)" in comment
    assert "Shortened to fit a comment." in comment
    assert all(f"\n### {title}\n" in comment for title in ("Results", "Evaluators", "Notes"))


def test_wide_characters_keep_columns_aligned():
    rows = [["退货期", "PASS"], ["cafe\u0301", "BLOCK"], ["退" * 25, "x"]]
    assert terminal.table(["name", "decision"], rows, width=40).split("\n") == [
        "name" + " " * 28 + "decision",
        "退货期" + " " * 26 + "PASS",
        "cafe\u0301" + " " * 28 + "BLOCK",
        "退" * 15 + "  x",
        "退" * 10,
    ]


@pytest.mark.parametrize("width", [80, 100])
def test_colour_adds_nothing_but_colour_and_lines_fit(blocked, width):
    for render, subject in zip((terminal.render, terminal.render_case), blocked, strict=True):
        plain, colored = (render(subject, color=color, width=width) for color in (False, True))
        assert colored.startswith("\x1b[31m")
        assert re.sub(r"\x1b\[\d+m", "", colored) == plain
        assert max(map(len, plain.split("\n"))) <= width


def test_the_terminal_report_loads_no_slow_library():
    code = "import sys, steelyard.reports.terminal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rich", "numpy", "minijinja"} & set(loaded)


def test_the_page_needs_nothing_else_and_shows_the_four_classes(project):
    regression(project)
    source = show(project, "html")
    page = Page(source)
    style = re.search(r"<style>(.*)</style>", source, re.DOTALL)[1]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    (policy,) = (attrs["content"] for _, attrs in page.elements if "http-equiv" in attrs)
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
    assert not any(attrs.keys() & {"src", "href", "style"} for _, attrs in page.elements)
    assert "svg" in page.tags
    for group in ("Regressed 1 c5", "Improved 2 c1", "Still failing 1 c3", "Still passing 1 c4"):
        assert group in page.text
    assert re.search(r"Baseline pass yes This run fail .{1,100} borrow a login", page.text)
    assert re.search(r"Baseline fail .{1,100} never This run pass yes", page.text)
    assert stored(project)[0].manifest.dataset.hash in page.text


def test_the_page_of_a_million_cases_says_what_it_left_out(blocked):
    report, view = blocked
    view = replace(view, trials=[replace(view.trials[0], output="x" * 100_000)] * 12)
    report = replace(
        report,
        cases=replace(report.cases, total=1_000_000),
        comparison=replace(report.comparison, regressed=999_996),
    )
    source = written(html, report, (view for _ in count()))
    assert source.count("<article>") == 100
    assert "The 100 most important of 1,000,000 cases" in source
    assert "999,900 are left out" in source
    assert "(98,000 more characters)" in source
    assert "Not shown: 2 more trials." in source


def test_the_manual_names_every_key():
    manual = (Path(__file__).parents[2] / "docs/python-reference.md").read_text(encoding="utf-8")
    _, shapes = msgspec.json.schema_components([Report, CaseView])
    del shapes["Policy"], shapes["Least"]
    keys = {key for shape in shapes.values() for key in shape.get("properties", ())}
    assert not {key for key in keys if f"`{key}`" not in manual}
