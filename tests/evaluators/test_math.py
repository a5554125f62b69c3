"""The math check, on the real math-verify."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from steelyard import Workspace
from steelyard.evaluators.math import evaluator

EQUAL = [
    (r"\frac{1}{2}", r"So it is $\boxed{0.5}$."),
    (r"\frac{1}{2}", "1/2"),
    (0.5, r"The answer is \(\dfrac12\)."),
    (r"\frac{1}{3}", "0.333333"),
    (r"2\sqrt{3}", r"First \boxed{4}, which gives \boxed{\sqrt{12}}"),
    (r"2\sqrt{3}", "The answer is 2*sqrt(3)."),
    (r"2\sqrt{3}", "2√3"),
    (r"\sqrt{12}", "√12"),
    (r"2\pi", "The length is 2π."),
    (r"2\pi", "**Answer:** 2 pi"),
    (r"2\pi", "Therefore:\n\\[\n2 \\cdot \\pi\n\\]"),
    ("1024", "2^10"),
    ("1024", "2**10"),
    ("(x+1)^2", "It expands to $x^2 + 2x + 1$."),
    ("x^2 + 2xy", "x² + 2yx"),
    (r"\{1, 2\}", r"The roots are $\boxed{2}$ and $\boxed{1}$."),
    (r"(-\infty, 3]", r"\boxed{\left(-\infty, 3\right]}"),
    ("(1, 2)", r"\boxed{(1,2)}"),
    ("3", r"\boxed{x = 3}"),
    ("3 + 4i", r"\boxed{4i + 3}"),
    ("1000", r"\boxed{1\,000 \text{ cm}^2}"),
    ("10,\\!000", "She pays $10,000 in all."),
    ("-3", "答案是负3"),
    ("35", r"\boxed{35.0\%}"),
    (r"\frac{1}{5,\!525}", "1/5525"),
    ("90", r"\boxed{90^\circ}"),
    ("12", "1\u200b2"),
    (r"\text{even}", r"\boxed{\text{even}}"),
    (r"Add them: $\boxed{\frac{3}{4}}$.", "<think>\\boxed{1}</think>0.75"),
    (r"\begin{pmatrix}1/2\\2\end{pmatrix}", r"\boxed{\begin{pmatrix} 0.5 \\ 2 \end{pmatrix}}"),
    (r"\infty", r"\boxed{+\infty}"),
    ("0", r"\boxed{\sin \pi}"),
    (r"35 \text{ cm}^2", r"\boxed{35 \text{ square centimetres}}"),
    (r"35 \text{ m}", r"It is $\boxed{35}$ in total, after 2 hours."),
    (r"60 \text{ km/h}", r"\boxed{60 \text{ kilometers per hour}}"),
    (r"9 \text{ dollars}", r"\boxed{9 \text{ dollars per hour}}"),
    (r"35 \text{ square feet}", r"\boxed{35\,\mathrm{ft}^{2}}"),
    (r"35 \text{ feet}", "There are 35 in total."),
]
UNEQUAL = [
    (r"60 \text{ km/s}", r"\boxed{60 \text{ km/h}}"),
    (r"35 \text{ m}", r"\boxed{35 \text{ m}^2}"),
    (r"35 \text{ m}^2", r"\boxed{35 \text{ cubic meters}}"),
    (r"35 \text{ m}", r"It is $\boxed{35}$ cm."),
    (r"35 \text{ m}", r"\[ \boxed{35} \text{ cm} \]"),
    (r"60 \text{ km/h}", r"\boxed{60 \text{ miles per hour}}"),
    (r"35 \text{ m}", r"\boxed{35 \text{ cm}}"),
    (r"2\text{ hours}", "The answer is 2 minutes."),
    ("3", r"\boxed{\sqrt{3}}"),
    ("3", "The answer is the square root of 3."),
    ("3", r"\boxed{3 \text{ million}}"),
    ("3", "It is 3 million."),
    ("3", "答案是负3"),
    ("2", "The answer is 2 pi."),
    ("2", r"It is 2$\pi$."),
    ("2", r"\boxed{2t}"),
    ("2", r"\boxed{2\mathrm{i}}"),
    ("2", r"\boxed{\frac{1}{2}}"),
    ("7", "The answer is 6 or 7."),
    ("7", r"\boxed{6} or \boxed{7}"),
    ("7", r"\boxed{7}. No, it is \boxed{8}."),
    ("7", r"\boxed{7 +}"),
    ("(1, 2)", r"\boxed{(2, 1)}"),
    ("[1, 2]", r"\boxed{(1, 2]}"),
    (r"\pi", "3.14"),
    ("4210_{5}", r"\boxed{4210_7}"),
    ("111", r"\boxed{111, \! 111}"),
    ("0.0000001", "0.0000003"),
    (r"\frac{1}{2^{99}}", r"\boxed{\frac{1}{2^{98}}}"),
]
UNREADABLE = [
    ("7", ""),
    ("7", "The answer is not 7."),
    ("7", "I cannot solve this problem."),
    ("7", "It takes 6 steps to reach 7"),
    ("7", r"\boxed{7}, or rather \boxed{\frac{1"),
    ("7", r"\boxed{" + "1+" * 5000 + "1}"),
]


def cases(pairs):
    return [
        {"id": f"c{n:02}", "input": n, "expected": expected, "output": output}
        for n, (expected, output) in enumerate(pairs)
    ]


def test_verdicts_plain_and_negated(project):
    pairs = EQUAL + UNEQUAL + UNREADABLE
    result = project.run(cases(pairs), evaluators=["math", {"type": "math", "negate": True}])
    assert result.code == 1, result.err
    wanted = [["pass", "fail"]] * len(EQUAL) + [["fail", "pass"]] * len(UNEQUAL)
    wanted += [["fail", "fail"]] * len(UNREADABLE)
    wrong = []
    for pair, outcomes, case in zip(pairs, wanted, project.export(), strict=True):
        made = sorted(case["trials"][0]["judgments"], key=lambda one: one["evaluator"])
        if [one["outcome"] for one in made] != outcomes:
            wrong.append((pair, made[0]["reason"]))
    assert not wrong


def test_off_the_main_thread_an_endless_answer_is_an_error_and_the_next_is_judged(project):
    spec = {
        "dataset": cases([("1", r"\boxed{9^{9^{9^9}}}"), ("0.5", "1/2")]),
        "target": {"type": "recorded"},
        "evaluators": [{"type": "math", "timeout": 0.5}],
        "retries": 0,
    }
    with ThreadPoolExecutor() as threads:
        assert threads.submit(Workspace().evaluate, spec).result().decision == "INVALID"
    endless, sound = project.export()
    assert "took over 0.5 s" in endless["trials"][0]["judgments"][-1]["reason"]
    assert sound["outcome"] == "pass"


def test_no_text_of_an_answer_is_compiled_as_python():
    """SymPy parses the digits of a decimal with `eval`, and must be given nothing else."""
    forms = ["%s", r"\text{%s}", r"\operatorname{%s}(1)", "f(%s)", r"\max(%s, 1)", "x_{%s}"]
    forms += [
        r"\variable{%s}",
        r"\{%s\}",
        r"\frac{d}{d%s} x",
        "1.5%s",
        r"\begin{pmatrix}%s\end{pmatrix}",
    ]
    answers = [form % code for form in forms for code in ("zzz", "print('zzz')", "__import__(zzz)")]
    script = (
        "import json, sys\n"
        "from steelyard.evaluators.math.worker import equal\n"
        "seen = []\n"
        "sys.addaudithook(lambda event, args: event == 'compile' and seen.append(str(args[0])))\n"
        "verdicts = [equal('1.25', answer) for answer in json.load(sys.stdin)]\n"
        "print(any(verdicts), any('1.25' in s for s in seen), any('zzz' in s for s in seen))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", script], input=json.dumps(answers), capture_output=True, text=True
    )
    assert ran.stdout.split() == ["False", "True", "False"], ran.stderr


@pytest.mark.parametrize("expected", [None, " ", ["1"], True])
def test_a_case_without_an_expression_is_refused(project, expected):
    result = project.run(cases([(expected, "1")]), evaluators=["math"])
    assert result.code == 2
    assert "expected" in result.err


def test_without_the_extra_it_names_the_cure(project, monkeypatch):
    monkeypatch.setattr(evaluator, "_LIBRARIES", ["not-installed"])
    result = project.run(cases([("1", "1")]), evaluators=["math"])
    assert result.code == 2
    assert "steelyard[math]" in result.err
