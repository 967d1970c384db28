import csv
import io

import numpy as np
import pandas as pd
import pytest

from leadline.errors import InputError
from leadline.tables import delimited, limits
from leadline.tables.reader import read_table
from leadline.tables.table import Table

CLEAN = "agent,learning_rate,runs\ndqn,0.5,32\nprior,1250.25,\ncafé,-0.001,8\n"
EXPECTED = {
    "agent": ["dqn", "prior", "café"],
    "learning_rate": [0.5, 1250.25, -0.001],
    "runs": [32, np.nan, 8],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
MESSY = {
    "clean": CLEAN,
    "decimal commas": SEMICOLONS,
    "grouped decimal commas": SEMICOLONS.replace("1250", "1.250"),
    "grouped by spaces": SEMICOLONS.replace("1250", "1\u202f250"),
    "semicolons with points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs with decimal commas": SEMICOLONS.replace(";", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Results\n" + CLEAN,
    "padded titles": "Results,,\nExported,2024-01-01,\n,,\n" + CLEAN,
    "title with a comma": "Results, second try\n" + SEMICOLONS,
    "comments": "# made by a, b, and c\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "short row": CLEAN.replace("25,\n", "25\n"),
    "header spelling": CLEAN.replace("agent,learning_rate", " AGENT ,Learning Rate"),
    "spaces": CLEAN.replace(",", " , "),
    "index": ",agent,learning_rate,runs\n0,dqn,0.5,32\n1,prior,1250.25,\n2,café,-0.001,8\n",
    "sep line": "sep=;\n" + SEMICOLONS,
    "footer": CLEAN + "\nSource: a notebook\n",
    "totals": CLEAN + "Total,1250.749,40\n",
    "repeated header": CLEAN.replace("café", "agent,learning_rate,runs\ncafé"),
    "dressed numbers": CLEAN.replace("0.5", "50%").replace("1250.25", '"$1,250.25"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "spelt gap": CLEAN.replace("25,\n", "25,#N/A\n"),
    "units": CLEAN.replace("runs\n", "runs\n,per step,count\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "full-width digits": CLEAN.replace("32", "３２"),
    "index last": "agent,learning_rate,runs,\ndqn,0.5,32,0\nprior,1250.25,,1\ncafé,-0.001,8,2\n",
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path)

    return read


def assert_expected(table):
    assert table.columns == [table.find(name) for name in EXPECTED]
    for name, values in EXPECTED.items():
        np.testing.assert_equal(table.column(name).tolist(), values)


@pytest.mark.parametrize("kind", MESSY)
def test_a_table_reads_the_same_however_it_was_saved(read, kind):
    assert_expected(read(MESSY[kind]))


def test_parquet_and_frames_read_like_text(read):
    frame = pd.DataFrame(EXPECTED)
    assert_expected(read(frame.to_parquet()))
    assert_expected(read(frame.set_index("agent").to_parquet()))
    assert_expected(Table.from_frame(frame.astype({"agent": "category", "runs": "Int64"})))


@pytest.mark.parametrize("seed", range(12))
def test_whatever_a_csv_writer_writes_is_read_back_exactly(read, seed):
    rng = np.random.default_rng(seed)
    delimiter, mark = [(",", "."), (";", ","), ("\t", "."), ("\t", ",")][seed % 4]
    numbers = (rng.normal(size=30) * 10.0 ** rng.integers(-300, 300, 30)).tolist()
    texts = ["a" + "".join(rng.choice(list(',;|x é"\n'), 4)) + "z" for _ in numbers]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter)
    writer.writerow(["text", "number"])
    writer.writerows(zip(texts, (repr(n).replace(".", mark) for n in numbers), strict=True))

    table = read(file.getvalue())

    assert table.numbers("number").tolist() == numbers
    assert table.texts("text").tolist() == texts


@pytest.mark.parametrize("content", ["a\tb\n1,234\tx\n5\ty\n", "a;b\n1.234;x\n5;y\n"])
def test_a_number_with_two_readings_is_refused(read, content):
    with pytest.raises(InputError, match=r"row 2, column 'a'.*thousands separator"):
        read(content).numbers("a")


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("a;b\n1.234;0,5\n", 1234),
        ("a;b\n1.234;0.5\n", 1.234),
        ("a\tb\n1,234\t0.5\n", 1234),
        ("a\tb\n1.234\tx\n", 1.234),
        ('a,b\n"1,234",x\n', 1234),
    ],
)
def test_the_rest_of_the_file_settles_the_decimal_mark(read, content, value):
    assert read(content).numbers("a").tolist() == [value]


def test_a_quoted_list_beside_decimal_points_is_text(read):
    table = read('layers,rate,score\n"64,64",0.5,1.234\n')
    assert [table.column(name)[0] for name in table.columns] == ["64,64", 0.5, 1.234]


def test_a_stray_value_is_reported_by_the_row_a_spreadsheet_shows(read):
    table = read('Title\n\nname,score\n"two\nlines",1\n\nb,2\nc,3o\nd,4\n')
    for use in (lambda: table.column("score"), lambda: table.numbers("score")):
        with pytest.raises(InputError, match="row 7, column 'score': '3o' is not a number"):
            use()
    assert len(table.texts("name")) == 4


def test_a_column_of_choices_that_include_numbers_is_text(read):
    table = read("rate,ok\n" + "0.10,TRUE\n1.0,False\nauto,true\n" * 2)
    assert table.setting("rate").tolist()[:3] == ["0.1", "1", "auto"]
    assert table.texts("ok").tolist()[:3] == ["true", "false", "true"]


def test_ids_are_text_in_any_table(read):
    ids = [1790000000000000001, 1790000000000000002, None]
    frame = pd.DataFrame({"long": pd.array(ids, "Int64"), "zip": ["007", "7", "8"], "userId": 1})
    for table in (read(frame.to_csv(index=False)), read(frame.to_parquet())):
        assert not any(map(table.is_numeric, frame))
        assert table.texts("long", allow_empty=True).tolist() == [*map(str, ids[:2]), None]
        assert table.texts("zip").tolist() == ["007", "7", "8"]


def test_a_word_takes_its_commonest_form_but_short_codes_keep_their_case(read):
    table = read("env,letter\nANT,a\nant,A\nant.,a\nant,b\n,b\n")
    assert table.texts("env", allow_empty=True).tolist() == ["ant"] * 4 + [None]
    assert table.texts("letter").tolist() == list("aAabb")


def test_na_is_a_gap_except_among_codes(read):
    table = read("region,colour\nEU,red\nNA,NA\n")
    assert table.texts("region").tolist() == ["EU", "NA"]
    assert table.texts("colour", allow_empty=True).tolist() == ["red", None]


def test_numbers_are_checked_as_asked(read):
    table = read("a,b,c,d\n1,1.5,inf,3.0\n,2,1,4\n")
    assert table.numbers("d", whole=True).dtype == np.int64
    np.testing.assert_equal(table.numbers("a", allow_empty=True), [1, np.nan])
    for name, message in [("a", "row 3.*empty"), ("b", "row 2.*whole"), ("c", "row 2.*finite")]:
        with pytest.raises(InputError, match=message):
            table.numbers(name, whole=True)


def test_an_unknown_column_names_the_nearest(read):
    table = read(CLEAN)
    assert table.has("Learning-Rate")
    assert not table.has("lerning_rate")
    with pytest.raises(InputError, match="nearest is 'learning_rate'"):
        table.find("lerning_rate")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n,,\n", "empty"),
        ("a,b\n", "no rows"),
        ("1.5,2\n3,4\n", "no header"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "row 3, column 3"),
        ("a,b\n" + "1,2\n" * 600 + "3,4,5,6\n", "row 602: there are more cells"),
        ('a,b\n1,2\n"3,4\n5,6\n', "row 3: a quote"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (b"PAR1 and no more", "damaged"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_file_that_is_no_table_gets_a_message(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_missing_files_and_folders_get_a_message(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match="Cannot read"):
            read_table(path)


def test_tables_over_the_limits_are_refused(read, tmp_path, monkeypatch):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InputError, match="256 MB"):
        read_table(tmp_path / "large.csv")
    monkeypatch.setattr(limits, "MAX_CELLS", 8)
    for content in (CLEAN, pd.DataFrame(EXPECTED).to_parquet()):
        with pytest.raises(InputError, match="8 cells"):
            read(content)


def test_cells_are_split_as_the_standard_library_splits_them():
    rng = np.random.default_rng(0)
    cells = ["", "a", " b ", "1.5", '"x,y"', '"x""y"', '"x\ny"', '5"', '"x" z', ' "x,y"']
    for _ in range(100):
        rows = [rng.choice(cells, rng.choice([0, 1, 2, 2, 2, 2, 2, 2, 3])) for _ in range(2)]
        text = "\n".join(map(",".join, rows))

        ours, theirs = (
            {
                (row, column): cell.strip()
                for row, line in enumerate(lines)
                for column, cell in enumerate(line)
                if cell.strip()
            }
            for lines in (
                delimited._grid("text", text, ",").to_numpy()[1:],
                csv.reader(io.StringIO(text), skipinitialspace=True),
            )
        )
        assert ours == theirs, text
