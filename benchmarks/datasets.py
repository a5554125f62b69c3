"""Importing against parsing plus a bulk insert, the store's growth, and the near-duplicate search.

    python benchmarks/datasets.py [--formats csv,jsonl] [--rows 10000,100000] [--repeats 3]

Times are CPU seconds, child processes included, and the least of the repeats. The floor parses the
file with the reader's own library and inserts the rows into a table with no index. An xls sheet
ends at 65,536 rows, and writing one needs xlwt. YAML takes minutes, and is timed once.
"""

import argparse
import csv
import gc
import json
import random
import resource
import sqlite3
import sys
import tempfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

import msgspec

from steelyard import Case, Workspace
from steelyard.analysis import duplicates

COLUMNS = ("id", "input", "expected", "slice", "source")
MOST_RATIO, MOST_GROWTH = 3, 0.05
RANDOM = random.Random(0)
WORDS = [
    "".join(RANDOM.choices("abcdefghijklmnopqrstuvwxyz", k=RANDOM.randint(2, 9)))
    for _ in range(5000)
]


def text(words):
    return " ".join(RANDOM.choices(WORDS, k=words))


def make_rows(size):
    return [(f"case-{n}", text(25), text(10), f"topic-{n % 10}", "tickets") for n in range(size)]


def objects(rows):
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


def write(path, rows):
    kind, table = path.suffix[1:], [COLUMNS, *rows]
    if kind == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in objects(rows)))
    elif kind == "json":
        path.write_text(json.dumps(objects(rows)))
    elif kind == "yaml":
        items = ("\n  ".join(f"{k}: {v}" for k, v in row.items()) for row in objects(rows))
        path.write_text("".join(f"- {item}\n" for item in items))
    elif kind in ("csv", "tsv"):
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter="," if kind == "csv" else "\t").writerows(table)
    elif kind == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects(rows)), path)
    elif kind == "xlsx":
        import xlsxwriter

        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(table):
                sheet.write_row(number, 0, row)
    elif kind == "xls":
        import xlwt

        sheet = (book := xlwt.Workbook()).add_sheet("cases")
        for number, row in enumerate(table):
            for column, cell in enumerate(row):
                sheet.write(number, column, cell)
        book.save(str(path))
    else:
        write_ods(path, table)


def write_ods(path, table):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in table
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="cases">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def parse(path):
    """Rows as the library gives them: mappings, or lists under a header."""
    kind = path.suffix[1:]
    if kind == "jsonl":
        with path.open("rb") as file:
            return list(map(msgspec.json.decode, file))
    if kind == "json":
        return msgspec.json.decode(path.read_bytes())
    if kind == "yaml":
        from ruamel.yaml import YAML

        return YAML(typ="safe", pure=True).load(path)
    if kind in ("csv", "tsv"):
        with path.open(newline="") as file:
            return list(csv.reader(file, delimiter="," if kind == "csv" else "\t"))[1:]
    if kind == "parquet":
        import pyarrow.parquet

        return pyarrow.parquet.read_table(path, use_threads=False).to_pylist()
    import python_calamine

    book = python_calamine.load_workbook(path)
    return book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:]


def floor(path, folder):
    rows = parse(path)
    marks = ", ".join(f":{name}" if isinstance(rows[0], dict) else "?" for name in COLUMNS)
    db = sqlite3.connect(folder / "floor.db")
    with db:
        db.execute(f"CREATE TABLE cases ({', '.join(COLUMNS)})")
        db.executemany(f"INSERT INTO cases VALUES ({marks})", rows)
    db.close()
    return len(rows)


def store(path, folder):
    return Workspace(folder).datasets.import_(path, "cases").version.cases


def cpu():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(work, path, size):
    with tempfile.TemporaryDirectory() as folder:
        gc.collect()
        started = cpu()
        count = work(path, Path(folder))
        seconds = cpu() - started
    assert count == size
    return seconds


def imports(folder, formats, sizes, repeats):
    met = True
    print("format      rows   floor s  import s  ratio  µs a row")
    for kind in formats:
        if kind == "xls" and not find_spec("xlwt"):
            print("xls      not measured: install xlwt")
            continue
        path = folder / f"cases.{kind}"
        for size in [10, *(min(size, 65_000) if kind == "xls" else size for size in sizes)]:
            write(path, make_rows(size))
            turns = range(1 if kind == "yaml" else repeats)
            pairs = [(timed(floor, path, size), timed(store, path, size)) for _ in turns]
            if size > 10:  # the first only loads the libraries
                low, ours = map(min, zip(*pairs, strict=True))
                met &= ours <= MOST_RATIO * low
                each = 1e6 * ours / size
                print(f"{kind:8}{size:8,}{low:10.3f}{ours:10.3f}{ours / low:7.2f}{each:10.1f}")
    return met


def growth(folder, size):
    rows, path, home = make_rows(size), folder / "grows.jsonl", folder / "workspace"
    weights = []
    for _ in range(2):
        write(path, rows)
        store(path, home)
        weights.append(sum(file.stat().st_size for file in home.rglob("*") if file.is_file()))
        rows[size // 2] = (rows[size // 2][0], "another question", *rows[size // 2][2:])
    share = weights[1] / weights[0] - 1
    print(f"\n1 changed case of {size:,} grows the store of {weights[0]:,} bytes by {share:.2%}")
    return share < MOST_GROWTH


def near_duplicates(sizes):
    """One in ten repeats an earlier one with a word changed. A template makes all look alike."""
    print("\nquestions       rows     CPU s  µs a row  planted ones found")
    met = True
    for name, template in (("varied", ""), ("templated", text(30))):
        each = []
        for size in sizes:
            texts = []
            for n in range(size):
                again = n % 10 == 9 and texts[RANDOM.randrange(n)].rpartition(" ")[0]
                texts.append(f"{again} {text(1)}" if again else f"{template} {text(25)}")
            started = cpu()
            found = duplicates.find([], [duplicates.Question.of(Case("", one)) for one in texts])
            each.append((cpu() - started) / size)
            share = sum(map(bool, found[9::10])) / len(found[9::10])
            print(f"{name:12}{size:8,}{each[-1] * size:10.3f}{1e6 * each[-1]:10.1f}{share:10.1%}")
        met &= each[-1] < 2 * each[0]
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--formats", default="jsonl,json,csv,tsv,parquet,xlsx,ods,xls,yaml")
    parser.add_argument("--rows", default="10000,100000")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--imports-only", action="store_true")
    given = parser.parse_args()
    sizes = [int(size) for size in given.rows.split(",")]
    gc.set_threshold(100_000, 50, 100)  # as the command line does; the floor gains by it too
    with tempfile.TemporaryDirectory() as folder:
        met = [imports(Path(folder), given.formats.split(","), sizes, given.repeats)]
        if not given.imports_only:
            met += [growth(Path(folder), sizes[-1]), near_duplicates(sizes)]
    print("\nEvery target is met." if all(met) else "\nA target is missed.")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
