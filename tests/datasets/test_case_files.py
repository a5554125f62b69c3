"""Cases from text files, Parquet and inline rows, and back out again."""

import csv
import datetime
import gzip
import io
import json
import re
import subprocess
import sys
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest
from case_files import CLEAN, ROWS, Host, capped, read, refusal, source

from steelyard.core.errors import BadInput
from steelyard.core.values import Case, derived_id
from steelyard.formats.text import read_text
from steelyard.formats.yaml import Document
from steelyard.sources.inline import Inline

HEADER = "id,input,expected,slice,critical,output"
TABLE = f'{HEADER}\n7,"Café, naïve?",0042,billing,yes,NA\nb,"two\nlines",,,,\n'
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
YAML = """\
- {id: 7, input: "Café, naïve?", expected: 0042, slice: billing, critical: yes, output: NA}
- id: b
  input: |-
    two
    lines
  output: ""
"""


def delimited(delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(csv.reader(io.StringIO(TABLE)))
    return out.getvalue()


SAME = {
    "plain.jsonl": LINES,
    "windows.ndjson": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "joined.jsonl": LINES.replace("\n{", "\n\ufeff{"),
    "wide.jsonl": LINES.encode("utf-16"),
    "list.json": json.dumps(ROWS, indent=2),
    "lines.json": LINES,
    "wrapped.json": json.dumps({"name": "x", "owners": [{"a": 1}], "tests": ROWS}, indent=1),
    "list.yaml": YAML,
    "wrapped.yml": f"name: x\ncases:\n{YAML}",
    "documents.yaml": "---\n" + LINES.replace("\n", "\n---\n"),
    "plain.csv": TABLE,
    "UPPER.CSV": TABLE,
    "excel.csv": "\ufeff" + delimited(","),
    "semicolons.csv": delimited(";"),
    "declared.csv": "sep=^\r\n" + delimited("^"),
    "pipes.txt": delimited("|"),
    "tabs.tsv": delimited("\t"),
    "unicode.txt": delimited("\t").encode("utf-16"),
    "western.csv": TABLE.encode("cp1252"),
    "spaced.csv": re.sub(r",(?! )", ", ", TABLE),
    "titled.csv": f"Question\nExported by,Ann\n,,,,,\n{TABLE}\n,,,,,\n",
    "synonyms.csv": TABLE.replace(HEADER, " Case ID ,QUESTION,Ideal,Slices,Is critical?,output"),
    "joined.csv": TABLE.replace("\nb,", f"\n{HEADER}\nb,"),
    "margin.csv": TABLE.replace("output\n", "output,\n").replace("NA\n", "NA,,\n"),
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_cases(project, name, packed):
    path = project.write(name, SAME[name])
    if packed:
        path = project.write(f"{name}.gz", gzip.compress(path.read_bytes()))
    assert read(path) == CLEAN


@pytest.mark.parametrize(
    ("name", "lines"),
    {
        "windows.ndjson": [1, 3],
        "list.json": [2, 10],
        "wrapped.json": [9, 17],
        "list.yaml": [1, 2],
        "wrapped.yml": [3, 4],
        "declared.csv": [3, 4],
        "titled.csv": [5, 6],
    }.items(),
)
def test_each_case_has_the_line_where_it_starts(project, name, lines):
    assert [line for line, _ in source(project.write(name, SAME[name])).cases()] == lines


DEEP = "[" * 101 + "]" * 101
MANY = '{"input": "a: b"}\n' * 5000
REFUSED = [
    ("a.csv", "input,expected\na,b\nc,d\ne,f,g\n", "a.csv:4: ragged row: 3 cells"),
    ("a.csv", "input,expected,critical\na,b\n", "a.csv:2: ragged row: 2 cells"),
    ("a.csv", 'input,expected\na,b\n"c,d\ne,f\n', "a.csv:3: a quote is never closed"),
    ("a.tsv", 'input\texpected\n"Hi" she said\tb\n', "quotes: false"),
    ("a.csv", "input,note,note\na,b,c\n", 'a.csv:1: two columns are called "note"'),
    ("a.csv", "input,Input\na,b\n", "could each be input"),
    ("a.csv", "question,answer,ideal\na,b,c\n", 'columns: {expected: "ideal"}'),
    ("a.csv", "Ticket,Reply\na,b\n", 'columns: {input: "Ticket"}'),
    ("a.csv", "Ticket,Kind\na,b\nc,question\nd,e\n", "a.csv:1: no column is the input"),
    ("a.csv", "Topic\nrefunds\nquestion\nbilling\n", "a.csv:1: no column is the input"),
    ("a.csv", "input,slice\na,billing\nb,Billing\n", 'a.csv:3: the slice "Billing" is "billing"'),
    ("a.csv", "input,critical\na,yes\nb,high\n", 'a.csv:3: critical is "high"'),
    ("a.csv", "id,input\n1,a\nChecked by Ann,\n", "a.csv:3: this row has no input"),
    ("a.csv", "input,expected:json\na,Paris\n", "a.csv:2: expected:json: not valid JSON"),
    ("a.csv", "input,slice\na,\"['x', y]\"\n", "a list that cannot be read"),
    ("a.csv", "input\n" + "text\n" * 200 + "b\0c\n", "a.csv:202: a NUL byte"),
    ("a.csv", "input\n" + "," * 20_000, "a.csv:2: more columns than the limit"),
    ("a.csv", "```csv\ninput,expected\na,b\n```\n", "a.csv:4: Remove the ``` lines"),
    ("a.json", '```json\n[{"input": "a"}]\n```', "Markdown fence"),
    ("a.csv", "id,price\n1,19.90\n", "columns: {input: COLUMN}"),
    ("a.jsonl", '{"id": 1, "n": 2}\n{"input": "a"}', "a.jsonl:1: this row has no input, only 1"),
    ("a.csv", "", "a.csv: it is empty"),
    ("a.csv", "\n,,\n", "a.csv: it is empty"),
    ("a.jsonl", '{"input": "a"}\n{"input": "b"', "a.jsonl:2: not valid JSON"),
    ("a.jsonl", '{"input": NaN}', "JSON has no NaN"),
    ("a.jsonl", '{"input": 1e999}', "out of range"),
    ("a.jsonl", "{'input': 'a'}", "double quotes"),
    ("a.jsonl", '{"input": "\\ud83d is half"}', "half of a pair"),
    ("a.jsonl", '{"input": "a", "critical": true, "critical": false}', '"critical" appears twice'),
    ("a.jsonl", '{"input": {"a": "\\u003a", "b": 1, "b": 2}}', '"b" appears twice'),
    ("a.jsonl", '{"input": "a"}\n"b"', "a.jsonl:2: a row must be an object"),
    ("a.jsonl", '[{"input": "a"}]', "format: json"),
    ("a.jsonl", '{"input": null, "expected": "a"}', "a.jsonl:1: this row has no input"),
    ("a.jsonl", '{"input": "a", "id": true}', "the id true"),
    ("a.jsonl", '{"input": "a", "id": "a\\u0000"}', "without NUL"),
    ("a.jsonl", '{"input": "a", "critical": 2}', "critical is 2"),
    ("a.jsonl", '{"input": "a", "slice": {"a": 1}}', "the slice"),
    ("a.jsonl", '{"input": "a", "x": 1, "metadata": {"x": 2}}', "both a column and a key"),
    ("a.jsonl", '{"input": "a", "answer": 1}\n{"input": "b", "ideal": 1}', "each be expected"),
    ("a.jsonl", '{"input": "a", "critical": 1}\n{"input": "b", "critcal": 1}', "a.jsonl:2"),
    ("a.jsonl", b'{"input": "a"}\n{"input": "caf\xe9"}', "a.jsonl:2: not utf-8 text"),
    ("a.jsonl", f'{{"input": {DEEP}}}', "limit of 100 levels"),
    ("a.jsonl", f'{{"input": {DEEP[1:-1]}}}', "a.jsonl:1: a value is nested deeper"),
    ("a.jsonl", f'{MANY}\n{MANY}{{"input": "a:", "input": 1}}', 'a.jsonl:10002: the key "input"'),
    ("a.jsonl", f'{MANY}{{"input": [{{}}\n{{}}]}}\n{{}},{{}}', "a.jsonl:5001: not valid JSON"),
    ("a.jsonl", f'{MANY}{{"input": "a", "id": true}}\n', "a.jsonl:5001: the id true"),
    ("a.jsonl", "[" * 100_000, "limit of 100 levels"),
    ("a.json", "[" * 100_000, "limit of 100 levels"),
    ("a.json", '[{"input": "a"},\n{"input": "b"}', "a.json:2: not valid JSON: the file ends"),
    ("a.json", '[{"input": "a"},\n{"input":\n"b}]', "a.json:3: not valid JSON"),
    ("a.json", '[{"input": "a"},\n{"input": NaN}]', "a.json:2: not valid JSON"),
    ("a.json", '{"train": [{"input": "a"}], "test": [{"input": "b"}]}', "sheet: train"),
    ("a.json", '{"prompt": "p", "tests": [{"input": "b"}]}', "sheet: tests"),
    ("a.yaml", "- input: a\n  input: b", 'a.yaml:2: not valid YAML: duplicate key "input"'),
    ("a.yaml", "- input: a\n- just text", "a.yaml:2: a row must be an object"),
    ("a.yaml", "- input: {{ x }}", "Put a template in quotes"),
    ("a.yaml", "- input: !!binary aGk=", "has no JSON form"),
    ("a.yaml", '- input: "\\ud83d"', "half of a surrogate pair"),
    ("a.yaml", "- &a {input: *a}", "refer to themselves"),
    ("a.yaml", f"- input: {DEEP}", "nested too deeply"),
    ("a.jsonl.gz", gzip.compress(LINES.encode())[:-9], "damaged or cut short"),
    ("a.parquet", "input\na\n", "not readable as Parquet"),
    ("a.data", "input\na\n", "Set format"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[r[2] for r in REFUSED])
def test_what_is_wrong_or_ambiguous_is_refused(project, name, content, message):
    assert message in refusal(project.write(name, content))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"expceted": "b"}}, 'The closest is "expected"'),
        (
            {"columns": {"expected": "Replly"}},
            'no row has a column "Replly". The closest is "Reply"',
        ),
        ({"columns": {"input": "Inptu"}}, 'The closest is "input"'),
        ({"columns": {"input": ["input", "Reply"], "expected": "Reply"}}, "may not be shown"),
        ({"columns": {"id": ["a", "b"]}}, "one column"),
        ({"encoding": "klingon"}, "not an encoding"),
        ({"sheet": "x"}, "does not apply"),
        ({"header": 9}, "empty from row 9"),
    ],
)
def test_options_that_do_not_fit_the_file(project, options, message):
    assert message in refusal(project.write("a.csv", "input,Reply\na,b\n"), **options)


def test_a_missing_file_names_the_nearest(project):
    project.write("cases.csv", TABLE)
    assert 'The closest is "cases.csv"' in refusal(project.folder / "case.csv")
    assert "not a regular file" in refusal(project.folder)


def test_options_settle_what_a_file_leaves_open(project):
    path = project.write("a.data", 'Title,x,y\n"Hi" there!Ü!b!x!y\n'.encode("cp850"))
    layout = {"format": "csv", "encoding": "cp850", "delimiter": "!", "quotes": False}
    assert "ragged" in refusal(
        path, header=0, columns={"input": "A"}, **layout | {"delimiter": ","}
    )
    path.write_bytes(path.read_bytes().replace(b"x,y\n", b"x,y\nAsk!Tone!Reply!Area!Kind\n"))
    columns = {"input": ["ask", "Tone"], "expected": "reply", "slice": ["Area", "Kind"]}
    (case,) = read(path, header=2, columns=columns, **layout)
    assert case.input == {"ask": '"Hi" there', "Tone": "Ü"}
    assert (case.expected, case.slice, case.metadata) == ("b", ["x", "y"], {})


def test_a_guessed_encoding_is_a_note(project):
    file = source(project.write("a.csv", "input\n退货期为多少天\n运费免费吗\n".encode("gbk")))
    assert [case.input for _, case in file.cases()] == ["退货期为多少天", "运费免费吗"]
    assert "was read as gb" in file.ready()[0]
    escapes = "a +AGEAYgBj- b ~{<:Ky~}"
    assert read(project.write("b.csv", f"input\n{escapes}\n"))[0].input == escapes


@pytest.mark.parametrize(
    ("name", "field"),
    [
        *((name, "critical") for name in ("critcal", "Critcial", "criticality", "safety critical")),
        *((name, "slice") for name in ("slcie", "sllice", "slic")),
        ("excpected", "expected"),
        ("contxt", "context"),
    ],
)
def test_a_near_miss_is_refused_until_it_is_mapped(project, name, field):
    path = project.write("a.csv", f"input,{name}\na,yes\n")
    assert f'columns: {{{field}: "{name}"}}' in refusal(path)
    assert getattr(read(path, columns={field: name})[0], field) in ("yes", True)
    assert read(path, columns={field: None})[0].metadata == {name: "yes"}


def test_a_canonical_name_beats_a_synonym_in_every_row(project):
    rows = [
        {"input": "a", "expected": "x", "answer": "y", "content": 1},
        {"input": "b", "answer": "z", "metadata": {"team": "red"}},
    ]
    first, second = read(project.write("a.jsonl", rows))
    assert (first.expected, first.metadata) == ("x", {"answer": "y", "content": 1})
    assert (second.expected, second.metadata) == (None, {"answer": "z", "team": "red"})


def test_ids_are_text_and_a_missing_one_is_derived(project):
    rows = [{"id": id, "input": "a", "context": "c"} for id in (7, 7.0, "7", None, "")]
    ids = [case.id for case in read(project.write("a.jsonl", rows))]
    assert ids == ["7"] * 3 + [derived_id("a", "c")] * 2


def test_slices_are_none_one_or_several(project):
    rows = [
        {"input": "a", "slice": value} for value in ([], "", ["x"], ["x", "x"], ["x", 2], "x, y")
    ]
    cases = read(project.write("a.jsonl", rows))
    assert [case.slice for case in cases] == [None, None, "x", "x", ["x", "2"], "x, y"]
    assert read(project.write("a.csv", "input,slices\na,x; y\n"))[0].slice == ["x", "y"]
    assert read(project.write("a.csv", 'input,slice\na,"[""x"",""y""]"\n'))[0].slice == ["x", "y"]


def test_critical_as_people_type_it(project):
    words = ["yes", "TRUE", "1", " Y ", "x", "✔️", "no", "False", "0", ""]
    cases = read(project.write("a.csv", "input,critical\n" + "".join(f"a,{w}\n" for w in words)))
    assert [case.critical for case in cases] == [True] * 6 + [False] * 4


def test_text_is_never_retyped(project):
    cells = ["0042", "NA", "None", "1.10", "1e3", "0x1F", "+1", "1_000", "2024-01-02", ".nan", "No"]
    table = "input\n" + "\n".join([*cells, "TRUE", "null", "7"])
    assert [case.input for case in read(project.write("a.csv", table))] == table.split()[1:]
    typed = "".join(f"- input: {cell}\n" for cell in [*cells, "7", "1.5", "true", "{1: a}"])
    values = [*cells, 7, 1.5, True, {"1": "a"}]
    assert [case.input for case in read(project.write("a.yaml", typed))] == values


def test_an_experiment_keeps_its_numbers_and_its_cases_keep_their_text():
    text = "threshold: 0.70\nvalue: 0042\ndataset: {rows: [{input: 1.10}]}\n"
    expected = {"threshold": 0.7, "value": "0042", "dataset": {"rows": [{"input": "1.10"}]}}
    assert Document(text, "e.yaml").value == expected


def test_yaml_aliases_merge_but_cannot_explode(project):
    shared = '- &a {input: "\\ud83d\\ude00", slice: x}\n- {<<: *a, input: b}\n'
    cases = read(project.write("a.yaml", shared))
    assert [(case.input, case.slice) for case in cases] == [("😀", "x"), ("b", "x")]
    levels = "".join(f"  k{n}: &k{n} [{f'*k{n - 1}, ' * 9}]\n" for n in range(1, 12))
    assert "aliases" in refusal(project.write("b.yaml", f"- input: &k0 a\n{levels}"))


def test_a_long_json_list_is_cut_nowhere(project):
    rows = [{"id": n, "input": "é\n" * (n % 97), "n": [-1.5e-7, None, True]} for n in range(3000)]
    rows[1500]["input"] = "x" * 300_000
    found = list(source(project.write("a.json", json.dumps(rows, indent=0))).cases())
    assert [(line, case.input) for line, case in found] == [
        (2 + 9 * row["id"], row["input"]) for row in rows
    ]


def test_small_text_files(project):
    assert read_text(project.write("a.txt", "é\r\nb".encode("utf-16"))) == "é\nb"
    assert read_text(project.write("a.txt", "\ufeffé")) == "é"
    with pytest.raises(BadInput, match=r"a\.txt:2: not utf-8"):
        read_text(project.write("a.txt", b"a\ncaf\xe9"))
    with pytest.raises(BadInput, match="No such file"):
        read_text(project.folder / "b.txt")


def test_parquet(project):
    path = project.folder / "a.parquet"
    more = {"on": datetime.date(2024, 1, 2), "price": Decimal("1.10"), "n": 2**53 + 1}
    rows = [{"question": {"q": ["a"]}, "critical": True, **more}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    (case,) = read(path)
    assert (case.input, case.critical) == ({"q": ["a"]}, True)
    assert case.metadata == {"on": "2024-01-02", "price": "1.10", "n": 2**53 + 1}
    for values, message in (([1.0, float("nan")], ":2: input is nan"), ([b"a"], "type bytes")):
        pyarrow.parquet.write_table(pyarrow.table({"input": values}), path)
        assert message in refusal(path)


def inline(rows, **options):
    plugin = Inline(rows=rows, **options)
    plugin.prepare(Host(None))
    return [case for _, case in plugin.cases()]


def test_inline_rows_are_read_as_a_files_are_and_left_unchanged():
    before = json.dumps(ROWS)
    assert inline(ROWS) == inline(CLEAN) == CLEAN
    assert json.dumps(ROWS) == before
    mixed = inline([{"id": 1, "ask": ("a",)}, Case(2, "b", slice=["x"])], columns={"input": "ask"})
    assert mixed == [Case("1", ["a"]), Case("2", "b", slice="x")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"input": {"a": [{1}]}}, "row 2: input.a[0] is of type set"),
        ({"input": float("inf")}, "row 2: input is inf"),
        ({"input": {1: "a"}}, "Keys must be text"),
        ({"input": "\ud83d"}, "surrogate"),
        (Case("a", b"x"), "row 2: input is of type bytes"),
        ({"input": json.loads(DEEP)}, "limit of 100 levels"),
        ("text", "a row must be an object"),
    ],
)
def test_inline_values_that_are_not_json(row, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        inline([{"input": "a"}, row])


def test_csv_spectrum(data):
    paths = sorted((data / "csv-spectrum").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        rows = json.loads(path.with_suffix(".json").read_bytes())
        assert "no column is the input" in refusal(path)
        assert [case.input for case in read(path, columns={"input": list(rows[0])})] == rows


@pytest.mark.parametrize(
    ("name", "count", "last"),
    [
        ("dummy.tsv", 1, {"a": "1", "b": "2", "c": "3"}),
        ("mac_newlines.csv", 2, {"a": "Once upon\ra time", "b": "5"}),
        ("test_header_newline.csv", 1, {"start end": "d", "b": "e", "c": "f"}),
        ("test_latin1.csv", 2, {"a": "4", "c": "©"}),
        ("test_no_leading_zeroes.csv", 1, {"a": "01", "b": "00.11", "c": "0.1"}),
        ("test_utf16_little.csv", 2, {"a": "4", "c": "ʤ"}),
        ("test_utf8_bom.csv", 2, {"foo": "4", "baz": "ʤ"}),
        ("FY09_EDU_Recipients_by_State.csv", 52, {"State Name": "PUERTO RICO", "Code": "72"}),
    ],
)
def test_csvkit(data, name, count, last):
    cases = read(data / "csvkit" / name, columns={"input": list(last)})
    assert (len(cases), cases[-1].input) == (count, last)


def test_csvkit_ragged(data):
    assert "bad.csv:2: ragged" in refusal(data / "csvkit/bad.csv", columns={"input": "column_a"})


def test_openai_evals(data):
    path = data / "openai-evals/samples.v0.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    assert len(rows) == 250
    assert [(c.input, c.expected) for c in read(path)] == [(r["input"], r["ideal"]) for r in rows]
    assert "no column is the input" in refusal(path.with_name("pattern_identification.yaml"))


@pytest.mark.parametrize(
    ("name", "start", "filler", "message"),
    [
        ("a.jsonl", b'{"input": "', b"a", "a.jsonl:1: this row is longer than the limit of 16 MB"),
        ("a.json", b'[{"input": "', b"a", "a.json:1: this value is longer than the limit of 16 MB"),
        ("a.csv", b'input\n"', b"a" * 1023 + b"\n", "a.csv:2: this row is longer than the limit"),
        ("a.yaml", b"- input: ", b"a", "over the limit for YAML"),
    ],
    ids=["jsonl", "json", "csv", "yaml"],
)
def test_an_endless_row_is_refused_under_a_memory_cap(project, name, start, filler, message):
    megabyte = gzip.compress(filler * ((1 << 20) // len(filler)))
    assert message in capped(project.write(name, gzip.compress(start) + megabyte * 40))


def test_a_gzip_bomb_is_refused_under_a_memory_cap(project):
    path = project.write("a.jsonl.gz", gzip.compress(b"\n" * (1 << 20)) * 1000)
    assert "unpacks to more than 256 MB" in capped(path)


def test_a_file_past_the_size_limit_is_not_opened(project):
    with (project.folder / "a.jsonl").open("wb") as sparse:
        sparse.truncate(17 << 30)
    assert "limit of 16 GB" in refusal(project.folder / "a.jsonl")


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("a.jsonl", "", '{"id": 1, "input": "%s"}\n', ""),
        ("a.json", "[", '{"id": 1, "input": "%s"},\n', '{"input": 1}]'),
    ],
    ids=["jsonl", "json"],
)
def test_a_file_larger_than_memory_is_streamed(project, name, start, row, end):
    parts = [gzip.compress(part.encode()) for part in (start, row % ("a" * (1 << 20)), end)]
    path = project.write(name, parts[0] + parts[1] * 100 + parts[2])
    assert capped(path, megabytes=80) == f"{100 + bool(end)} cases"


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_plain_utf8_loads_no_other_reader(project, name):
    code = (
        "import sys, pathlib, types; from steelyard.sources.file import File\n"
        f"file = File(path='{name}'); file.prepare(types.SimpleNamespace(folder=pathlib.Path()))\n"
        "print(len(list(file.cases())), {'chardet', 'python_calamine', 'pyarrow'} & {*sys.modules})"
    )
    project.write(name, ROWS if name == "a.jsonl" else "input\ncafé\n你好\n")
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2 set()\n"


def test_a_ragged_file_stops_the_run_and_stores_nothing(project):
    project.write("cases.csv", "input,output\nmarker-one,b\nc,d\ne,f,g\n")
    result = project.run(dataset="cases.csv", evaluators=["json"])
    assert result.code == 2
    assert "cases.csv:4" in result.err
    assert b"marker-one" not in project.stored()


def test_a_run_keeps_every_cell_as_typed(project):
    cells = [
        "0042",
        "NA",
        "None",
        "1.10",
        "TRUE",
        "{{ 7*7 }} {% x {# ${input} {{expected}}",
        "a\r\nb",
    ]
    rows = "".join(f'"{cell}","{cell}","{cell}"\r\n' for cell in cells)
    project.write("cases.csv", f"\ufeffQuestion,Answer,Output\r\n{rows}")
    assert project.run(dataset="cases.csv").code == 0
    found = [(c["input"], c["expected"], c["trials"][0]["output"]) for c in project.export()]
    assert sorted(found) == sorted((cell,) * 3 for cell in cells)
