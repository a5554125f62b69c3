"""`trials: auto` takes as many trials as a baseline or a decision needs, and no more."""

import shutil
from collections import Counter

import pytest
from runs import BLOCK, INVALID, PASS, REVIEW, cases, python, rules, timeless

import steelyard

MAIN = ("--label", "main", "--baseline", "main")


class App:
    """Its n-th answer to a case is right where `right(case, n)`. Outputs differ if it `varies`."""

    def __init__(self, project, varies=True):
        source = f"""
        def f(input):
            n, rule = count(input), LOG.with_name("right.rule").read_text()
            said = "yes" if eval(rule, {{"case": int(input[1:]), "n": n}}) else "no"
            return said + f" {{n}}" * {varies}
        """
        self._project, self._log = project, project.folder / "app.log"
        self.spec = {"target": python(project, "app", source), "seed": 0}
        self.spec["evaluators"] = [{"type": "contains", "value": "yes"}]

    def run(self, right, rows, *args, again=False, **spec):
        self._project.write("right.rule", right)
        if not again:
            self._log.unlink(missing_ok=True)
        return self._project.run(rows, *args, **self.spec | spec)

    @property
    def calls(self):
        return Counter(self._log.read_text().split() if self._log.exists() else ())


@pytest.fixture
def app(project):
    return App(project)


def test_a_label_takes_a_baselines_trials_and_a_clear_gate_takes_one(app, project, either_database):
    rows = cases("+" * 12, [0])
    assert app.run("True", rows).json["trials"]["added"] == 0 and app.calls.total() == 12
    labelled = app.run("True", rows, "--label", "main").json
    assert (app.calls["q0"], app.calls["q1"], app.calls.total()) == (20, 3, 53)
    assert (labelled["trials"]["added"], list(labelled["pass_at_k"])) == (41, ["1", "2", "3"])
    shown = " ".join(project.cli("show").out.split())
    assert "added 41 trials" in shown and "is a future baseline" in shown
    assert app.run("True", rows, "--baseline", "main").code == PASS
    assert (app.calls["q0"], app.calls.total()) == (3, 14)


def test_an_unclear_loss_gets_trials_until_it_is_clear(app):
    rows = cases("+" * 12)
    app.run("True", rows, "--label", "main")
    unlucky = app.run("case or n", rows, "--baseline", "main")
    assert (unlucky.code, unlucky.json["trials"]["most"]) == (PASS, 5)
    assert (
        "fell from 100% to 91.7%, which left the decision" in unlucky.json["trials"]["reasons"][0]
    )
    assert "1 of 12 shared cases regressed" in unlucky.json["reasons"][0]
    worse = app.run("case > 1", rows, "--baseline", "main")
    assert (worse.code, worse.json["trials"]["most"]) == (BLOCK, 5)
    assert app.run("case > 7", rows, "--baseline", "main").code == BLOCK and app.calls.total() == 12


def test_broken_cases_are_confirmed_and_named_however_few(app):
    rows = cases("+" * 200)
    app.run("True", rows, "--label", "main")
    held = app.run("case >= 4", rows, "--baseline", "main")
    assert held.code == REVIEW and "c0, c1, c2, c3." in held.json["reasons"][-1]
    assert (app.calls["q0"], app.calls["q4"]) == (11, 1)
    one = app.run("case or n > 20", rows, "--baseline", "main")
    assert (one.code, one.json["comparison"]["broken"]) == (PASS, ["c0"])
    assert any("failed every trial here: c0." in note for note in one.json["notes"])
    slips = app.run("case >= 3 or n", rows, "--baseline", "main").json
    assert (slips["decision"], slips["comparison"]["broken"], app.calls["q0"]) == ("PASS", [], 2)


def test_an_even_trade_of_cases_passes_and_names_the_broken(app):
    rows = cases("+" * 200)
    app.run("case >= 10", rows, "--label", "main")
    traded = app.run("not 10 <= case < 20", rows, "--baseline", "main")
    assert traded.code == PASS and any(
        "c10, c11" in n and "c19." in n for n in traded.json["notes"]
    )


def test_a_target_that_repeats_itself_is_not_paid_again_and_again(project):
    app, rows = App(project, varies=False), cases("+" * 200, [0])
    labelled = app.run("True", rows, "--label", "main").json
    assert labelled["trials"]["deterministic"] and app.calls.total() == 200 + 99 + 4
    held = app.run("not 1 <= case < 10", rows, "--baseline", "main")
    assert held.code == REVIEW and held.json["comparison"]["broken"] == [
        f"c{n}" for n in range(1, 10)
    ]
    assert app.calls.total() <= 202 + 9 * 6 and not any("only" in n for n in held.json["notes"])
    assert app.run("not 1 <= case < 13", rows, "--baseline", "main").code == BLOCK
    assert app.run("case or n % 2", rows, "--baseline", "main").code == REVIEW


@pytest.mark.parametrize(
    ("right", "code", "made", "said"),
    [
        ("case or n", PASS, 13, "passed 10 of 10 re-runs, so it was noise"),
        ("case or n % 10", PASS, 23, "within noise"),
        ("case or n % 7 not in (0, 4)", REVIEW, 23, "worse than the baseline"),
        ("case or n % 2", BLOCK, 13, "5 of 10 re-runs against the baseline's 20 of 20"),
        ("case", BLOCK, 13, "failed all 10 re-runs"),
    ],
)
def test_a_critical_case_is_run_again_before_it_is_held(app, right, code, made, said):
    rows = cases("+" * 60, [0])
    app.run("True", rows, "--label", "main")
    result = app.run(right, rows, "--baseline", "main")
    assert (result.code, app.calls["q0"]) == (code, made)
    assert said in result.json["comparison"]["suspects"][0]["reason"]


def test_a_regrade_judges_the_stored_reruns_too(app, project):
    rows = cases("+" * 60, [0])
    app.run("True", rows, "--label", "main")
    assert app.run("case or n", rows, "--baseline", "main").code == PASS
    project.experiment(**app.spec | {"evaluators": [{"type": "contains", "value": "yes "}]})
    assert project.cli("regrade", "latest", "experiment.yaml").code == PASS


def test_stated_trials_stay_exact_and_a_thin_baseline_says_how_to_strengthen_it(app):
    rows = cases("+" * 12)
    app.run("True", rows, "--label", "main", trials=1)
    assert app.calls.total() == 12
    stated = app.run("case", rows, "--baseline", "main", trials=2)
    assert (stated.code, app.calls.total(), stated.json["trials"]["added"]) == (REVIEW, 24, 0)
    thin = app.run("case > 5", rows, "--baseline", "main", "--trials", "auto", trials=2)
    assert thin.code == BLOCK and any("only 1 trial" in note for note in thin.json["notes"])


@pytest.mark.parametrize("args", [("--label", "next"), ("--baseline", "main"), MAIN])
def test_the_dry_run_bounds_it_and_a_budget_only_pauses_it(app, project, args):
    rows, right = cases("+" * 12, [0]), "case not in (0, 1) or (n > 0 and case == 0)"
    app.run("True", rows, "--label", "main")
    shutil.copytree(".steelyard", "before")
    forecast = app.run(right, rows, *args, "--dry-run").json["total"]
    clean, made = app.run(right, rows, *args, concurrency=1), app.calls
    assert forecast["least"] < made.total() <= forecast["most"]

    shutil.rmtree(".steelyard")
    shutil.copytree("before", ".steelyard")
    results = []
    for budget in range(17, made.total() + 13, 13):
        limits = {"budget": {"calls": budget}, "concurrency": 1, "again": bool(results)}
        results.append(app.run(right, rows, *args, "--resume", **limits))
    assert {one.code for one in results[:-1]} == {INVALID} and app.calls == made
    assert any("trials: auto" in note for one in results for note in one.json["notes"])
    assert timeless(results[-1].json | {"manifest": clean.json["manifest"]}) == timeless(clean.json)


def test_a_saved_baseline_carries_its_trials(app, project):
    rows = cases("+" * 60, [0])
    app.run("True", rows, "--label", "main")
    project.cli("baseline", "save", "main", "main.run")
    shutil.rmtree(".steelyard")
    result = app.run("case or n % 2", rows, "--baseline", "main.run")
    assert result.code == BLOCK and "20 of 20" in result.json["reasons"][0]


def test_early_stopping_settles_a_clear_run_and_leaves_an_unclear_one_to_more_trials(app):
    rows = cases("+" * 300, [0])
    app.run("True", rows, "--label", "main")
    stopped = app.run("True", rows, "--baseline", "main", "--early-stop").json
    assert stopped["decision"] == "PASS" and app.calls.total() < 150 < stopped["not_run"]
    unclear = app.run("case % 20 != 1 or n", rows, "--baseline", "main", "--early-stop").json
    assert (unclear["not_run"], unclear["trials"]["least"]) == (0, 2)


def test_trials_are_added_where_only_the_latency_varies(project):
    delays = iter([9.0, *[0.1] * 999])

    def app(input):
        return steelyard.Output("yes", usage=steelyard.Usage(latency=next(delays)))

    rows = cases("+" * 40)
    checks = [{"type": "latency", "max": 1}]
    run = steelyard.evaluate(dataset=rows, target=app, evaluators=checks, label="a", concurrency=1)
    assert (run.report.trials.least, run.report.trials.deterministic) == (3, False)


def test_an_error_among_reruns_is_no_verdict_on_the_application(app, project):
    source = "def f(case, output): return None if output.text == 'yes 5' and flag('down') else True"
    spec = {"evaluators": [*app.spec["evaluators"], python(project, "check", source)]}
    rows = cases("+" * 60, [0])
    app.run("True", rows, "--label", "main", trials=1, **spec)
    down = project.write("down", "")
    result = app.run("case or n", rows, "--baseline", "main", **spec)
    assert (result.code, rules(result)) == (INVALID, ["critical_regression"])
    down.unlink()
    assert app.run("case or n", rows, "--resume", again=True, **spec).code == PASS


def test_an_approved_flaky_critical_case_cannot_be_worn_down(app, project):
    rows = cases("+" * 40, [0])

    def merge(in_twenty):
        return app.run(f"case or n * 7 % 20 < {in_twenty}", rows, "--label", "main")

    merge(18)
    project.cli("baseline", "approve", "main", "--reason", "It slips now and then.")
    assert [merge(n).code for n in (18, 15)] == [PASS, PASS]
    project.cli("baseline", "save", "main", "main.run")
    shutil.rmtree(".steelyard")
    app.run("case or n * 7 % 20 < 12", rows, "--baseline", "main.run", "--label", "main")
    held = merge(9)
    assert (held.code, rules(held)) == (REVIEW, ["critical_regression"])
    assert "c0 (from 18 of 20 to " in held.json["reasons"][0]
    project.cli("baseline", "approve", "main", "--reason", "Still tracked.")
    assert merge(9).code == PASS


def test_a_merge_moves_its_label_although_the_experiment_stops_early(app, project):
    rows = cases("+" * 120)
    app.run("True", rows, "--label", "main", early_stop=True)
    merged = app.run("True", rows, "--label", "main", early_stop=True).json
    assert (merged["decision"], merged["scope"]) == ("PASS", "full")
    assert project.cli("decide", "latest", "experiment.yaml").code == PASS
    worse = app.run("False", rows, "--label", "main", early_stop=True).json
    assert (worse["decision"], worse["comparison"]["baseline"]) == ("BLOCK", merged["run"])
    assert worse["not_run"] > 60
