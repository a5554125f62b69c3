"""The steps of `scaling.py` that need an application or a model, and their files.

They have a quarter of the shape's cases. One scripted server is the target, the judge and the
embedder. `{latest}` is the run that ended last, and `{group}` the latest group of variants.
"""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

import pictures
import rag_models
from servers import openai_reply

PARTS = {
    "variants": """
steelyard run variants.yaml
steelyard show {group} --format html
/variants
/variants/{group}
/variants/{group}?differing=true
/api/variants/{group}/cases
steelyard run variants.yaml --race
""",
    "traces": """
steelyard run traced_before.yaml --label traced
steelyard run traced_after.yaml --baseline traced
steelyard show {latest} --format html
steelyard export {latest}
/runs/{latest}/compare
/runs/{latest}/case?id=case-0
""",
    "media": """
steelyard dataset import pictures.jsonl --name pictures
steelyard run pictures.yaml --label pictures
steelyard show {latest} --format html
steelyard baseline save pictures pictures.run
/datasets/pictures
/runs/{latest}/cases
/media/{picture}
""",
    "judges": """
steelyard run judged_before.yaml --label judged
steelyard run judged_after.yaml --baseline judged
steelyard show {latest} --format html
steelyard export {latest}
steelyard analyze {latest}
steelyard calibrate {latest} --labels few_labels.csv --evaluator judge-0
workspace.results.prepare('{latest}')
/runs/{latest}/cases
/runs/{latest}/cases?search=unfounded
/runs/{latest}/case?id=case-7
steelyard baseline save judged judged.run
steelyard regrade {latest}
""",
    "cache": """
steelyard run chat.yaml --cache
steelyard run chat.yaml --cache --dry-run
steelyard run chat.yaml --cache --json
""",
    "rag": """
steelyard run rag.yaml
steelyard show {latest} --format html
steelyard export {latest}
/runs/{latest}/case?id=s7
""",
}
APPLICATION = """
import json

from opentelemetry import trace

from steelyard import Output

def use(tool, input):
    step = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
    step |= {"gen_ai.tool.call.arguments": json.dumps([input]), "gen_ai.tool.call.result": input}
    with trace.get_tracer("shop").start_as_current_span(tool, attributes=step):
        return tool

def before(input):
    return [use(tool, input) for tool in ("find", "check", "refund")][-1]

def after(input):
    last = "cancel" if input.startswith("!") else "refund"
    return [use(tool, input) for tool in ("find", "check", last)][-1]

def retrieve(input):
    return Output(input["answer"], context=input["passages"])
"""


def model(request):
    if request.path.startswith("/rag"):
        return rag_models.answer(request)
    if request.path.startswith("/target"):
        return openai_reply(f"Noted: {request.prompt[:200]}")
    fine = "WRONG" not in request.prompt
    reason = f"It is {'sound' if fine else 'unfounded'}, in {len(request.prompt)} characters."
    return openai_reply(json.dumps({"reason": reason, "abstain": False, "pass": fine}))


def picture(number):
    return pictures.png(*number.to_bytes(3), size=16)


def asked(case, sample):
    """The input carries what the application is to retrieve and answer."""
    given = {"question": f"{sample['input']} {case['input']}", "answer": sample["output"]}
    input = given | {"passages": sample["passages"]}
    return case | {"id": sample["id"], "input": input, "expected": sample["expected"]}


def write_inputs(shape, text, url):
    """`text` gives so many words."""
    numbers = range(shape.cases // 4)

    def write_rows(name, rows):
        Path(f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    def write(name, target, evaluators, dataset="few.jsonl", **more):
        parts = {"dataset": dataset, "target": target, "evaluators": evaluators, **more}
        whole = {"name": name.partition("_")[0], "trials": shape.trials, **parts}
        Path(f"{name}.yaml").write_text(json.dumps(whole))

    def at(path):
        return {"name": "m", "base_url": f"{url}/{path}"}

    def several(name, evaluator):
        return [{**evaluator, "name": f"{name}-{n}"} for n in range(shape.evaluators // 2)]

    def function(name):
        return {"type": "python", "function": name}

    cases = [
        {"id": f"case-{n}", "input": "!" * (n % 10 == 0) + text(shape.words // 3)}
        | {"expected": "refund", "slice": f"topic-{n % shape.slices}"}
        for n in numbers
    ]
    write_rows("few", cases)
    Path("few_labels.csv").write_text("id,label\n" + "".join(f"case-{n},pass\n" for n in numbers))
    Path("shop.py").write_text(APPLICATION)

    loud = several("check", {"type": "regex", "pattern": "!!!$"})
    functions = {name: f"app.py:{name}" for name in ("before", "after")}
    write("variants", function("app.py:before"), loud, variants={"function": functions})

    judges = several("judge", {"type": "judge", "rubric": "correctness", "model": at("judge")})
    for name, every in (("before", 10), ("after", 5)):
        write(f"traced_{name}", function(f"shop.py:{name}"), several("check", {"type": "equals"}))
        outputs = (
            {"id": f"case-{n}", "output": text(shape.words) + " WRONG" * (n % every == 0)}
            for n in [*numbers] * shape.trials
        )
        write_rows(f"judged_{name}", outputs)
        write(f"judged_{name}", {"type": "recorded", "path": f"judged_{name}.jsonl"}, judges)

    chat = {"type": "chat", "model": at("target"), "prompt": "{{ input }}"}
    write("chat", chat, [{**judge, "repeats": 1} for judge in judges])
    shown = (
        {**one, "input": [one["input"], pictures.url(picture(n))]} for n, one in enumerate(cases)
    )
    write_rows("pictures", shown)
    write("pictures", chat, several("check", {"type": "regex", "pattern": "Noted"}), "pictures")

    write_rows("rag", (asked(one, rag_models.sample(n)) for n, one in enumerate(cases)))
    metrics = [
        {"type": name, "model": at("rag"), "repeats": 1}
        for name in ("faithfulness", "context_precision", "context_recall")
    ]
    metrics.append({**metrics[0], "type": "answer_relevancy", "embeddings": at("rag")})
    evaluators = [one for metric in metrics for one in several(metric["type"], metric)]
    write("rag", function("shop.py:retrieve"), evaluators, "rag.jsonl")
