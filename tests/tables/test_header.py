import gzip

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from support import SHARED, setup_for

import leadline
from leadline.envs.bandits.table import TableBandit
from leadline.errors import InputError

NO_HEADER = "It seems to have no header"


def iris():
    data = datasets.load_iris()
    frame = pd.DataFrame(data.data, columns=list("abcd"))
    return frame.assign(y=[f"Iris-{data.target_names[kind]}" for kind in data.target])


def drawn(**columns):
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.choice(values, 60) for name, values in columns.items()})


# The last column is the label.
FRAMES = {
    "iris": iris(),
    "numbers": datasets.load_wine(as_frame=True).frame.rename(columns={"target": "y"}),
    "repeated cells": drawn(a=["f", "t"], b=["f", "t"], c=["f", "t"], y=["e", "p"]),
    "words": drawn(a=["low", "high"], b=["two", "more"], y=["good", "bad"]),
    "identifiers": drawn(age=range(18, 80), y=["no", "yes"]).set_axis(
        pd.Index([f"{'xyz'[i % 3]}{'abcdefghijklmnopqrst'[i // 3]}" for i in range(60)], name="id")
    ).reset_index(),
    "dates": drawn(day=[f"2024-03-{d:02}" for d in range(1, 29)], y=["no", "yes"]),
    "money": drawn(price=["$5.50", "$12.00", "$7.25"], share=["5%", "50%"], y=["no", "yes"]),
    "a gap in the first row": iris().assign(b=lambda frame: frame["b"].mask(frame.index == 0)),
    "a question mark first": iris().assign(a=["?", *iris()["a"][1:]]),
}  # fmt: skip
SAVINGS = {"commas": {}, "semicolons": {"sep": ";", "decimal": ","}, "tabs": {"sep": "\t"}}


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", FRAMES)
def test_a_missing_header_is_named_and_can_be_supplied(file, kind, saving):
    frame = FRAMES[kind]
    bare = file(frame.to_csv(index=False, header=False, **SAVINGS[saving]))
    headed = file(frame.to_csv(index=False, **SAVINGS[saving]), "headed.csv")

    for settings in ({"label": "y"}, {}):
        with pytest.raises(InputError, match=rf"{NO_HEADER}: row 1 .*env\.columns") as error:
            TableBandit(source=bare, **settings)
        assert "nearest" not in str(error.value)
    named = TableBandit(source=bare, label="y", columns=tuple(frame))
    assert len(named.features) == len(frame)
    assert named.checksum == TableBandit(source=headed, label="y").checksum


def test_a_class_is_not_taken_for_the_name_of_its_column(file):
    with pytest.raises(InputError, match=NO_HEADER):
        TableBandit(source=file(iris().to_csv(index=False, header=False)), label="Iris-setosa")


@pytest.mark.skipif(not SHARED.exists(), reason="needs Adult, which is not ours to ship")
def test_adult_is_read_whole_once_its_columns_are_named(file):
    text = gzip.decompress((SHARED / "data" / "adult-no-header.csv.gz").read_bytes()).decode()
    for label in ("income", "<=50K"):
        with pytest.raises(InputError, match=NO_HEADER):
            TableBandit(source=file(text), label=label)
    env = TableBandit(source=file(text), label="income", columns=(*"abcdefghijklmn", "income"))
    assert (len(env.features), env.actions) == (len(text.strip().splitlines()), ("<=50K", ">50K"))


@pytest.mark.parametrize(
    ("columns", "doubtful"),
    [
        ({"country": ["fr", "de"], "2019": range(50), "2020": range(50)}, False),
        ({"class": ["a", "b"], "0.1": [0.1, 0.7], "0.5": [0.2, 0.9]}, False),
        ({"0": [0, 1], "1": [0.5, 0.7], "2": [0.1, 0.3]}, False),
        ({"2019": [0, 1], "2020": range(50)}, False),
        ({"spam": ["spam", "ham"], "length": range(50)}, False),
        ({"spam": ["spam", "ham"], "1": [0, 1, 2], "2": [0, 1, 2]}, True),
        ({"smoker": ["smoker", "never"], "married": ["married", "single"]}, True),
        ({"colour": ["red", "blue"], "size": ["S", "L"]}, False),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_a_real_header_is_accepted_unless_its_label_could_be_a_class(file, columns, doubtful):
    frame = drawn(**columns)
    settings = {"source": file(frame.to_csv(index=False)), "label": frame.columns[0]}
    if doubtful:
        with pytest.raises(InputError, match=NO_HEADER):
            TableBandit(**settings)
    env = TableBandit(**settings, columns=tuple(frame) if doubtful else ())

    assert env.checksum == TableBandit(source=frame, label=frame.columns[0]).checksum


def test_a_header_that_is_just_like_data_can_be_vouched_for(file, caplog):
    frame = drawn(**{"0.1": [0.1, 0.7], "0.5": [0.2, 0.9]})
    path = file(frame.to_csv(index=False))
    with pytest.raises(InputError, match="If that row is the header, give its own names"):
        TableBandit(source=path, rewards=("0.1", "0.5"))

    env = TableBandit(source=path, rewards=("0.1", "0.5"), columns=("0.1", "0.5"))
    assert len(env.payoffs) == len(frame) and not caplog.text


def test_titles_comments_and_empty_columns_need_no_names(file):
    rows = iris().to_csv(index=False, header=False)
    messy = "Fisher's irises\n# 150 rows\n\n" + rows.replace("\n", ",,\r\n") + "\nSource: 1936\n"
    env = TableBandit(source=file(messy), label="y", columns=tuple("abcdy"))
    assert env.checksum == TableBandit(source=iris(), label="y").checksum


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        (False, "abcy", "has 5 columns, but env.columns.* gives 4"),
        (False, "aacdy", "two columns named 'a'"),
        (True, "pqrsy", "header of its own, in row 1"),
    ],
)
def test_names_that_do_not_fit_are_refused(file, header, columns, message):
    with pytest.raises(InputError, match=message):
        path = file(iris().to_csv(index=False, header=header))
        TableBandit(source=path, label="y", columns=tuple(columns))


def test_tables_that_carry_their_names_take_no_others(tmp_path):
    iris().to_parquet(tmp_path / "iris.parquet")
    for source in (iris(), tmp_path / "iris.parquet"):
        with pytest.raises(InputError, match="names its own columns"):
            TableBandit(source=source, label="y", columns=tuple("pqrsy"))
    with pytest.raises(InputError, match="--columns is for a text file"):
        leadline.fit(tmp_path, columns="a,b")


def test_counts_with_no_header_fit_once_named(file):
    names, rows = "agent,ensemble_size,hardness,discoveries,runs", "a,2,3,20,32\na,4,8,9,32\n"
    for use in (leadline.fit, lambda *source, **more: leadline.plan(*source, hardness=5, **more)):
        with pytest.raises(InputError, match=f"{NO_HEADER}.*--columns"):
            use(file(rows))
        assert use(file(rows), columns=names) == use(file(f"{names}\n{rows}"))


def test_scores_with_no_header_are_scored_once_named(file):
    names = ["algorithm", "environment", "rate", "score"]
    rows = "dqn,x,0.1,1\ndqn,x,0.2,0\ndqn,y,0.1,0\ndqn,y,0.2,1\n"
    for hyperparameters in (None, ["rate"]):
        with pytest.raises(InputError, match=f"{NO_HEADER}.*--columns"):
            leadline.sensitivity(file(rows), hyperparameters=hyperparameters)

    (scored,) = leadline.sensitivity(
        file(rows), hyperparameters=["rate"], normalised=True, columns=names
    )
    assert scored.sensitivity == 0.5


def test_naming_the_columns_leaves_a_runs_identity_alone(file):
    path = file(iris().to_csv(index=False))
    headed = setup_for("dqn", f"table:{path}", settings={"env.label": "y"}).config
    file(iris().to_csv(index=False, header=False))
    settings = {"env.label": "y", "env.columns": "a,b,c,d,y"}
    assert setup_for("dqn", f"table:{path}", settings=settings).config.id == headed.id
    assert "env.columns" not in headed.settings
