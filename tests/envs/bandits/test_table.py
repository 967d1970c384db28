import cloudpickle
import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from leadline.envs.bandits.encoder import MAX_CATEGORIES, Encoder
from leadline.envs.bandits.table import TableBandit
from leadline.errors import InputError
from leadline.tables.table import Table

PETS = pd.DataFrame(
    {
        "weight": [4.5, 30.0, None, 0.25],
        "coat": ["short", "long", "short", None],
        "tame": [True, True, False, False],
        "kind": ["cat", "dog", "cat", "bird"],
    }
)
OFFERS = pd.DataFrame({"age": [20, 40], "mail": [1.0, -2.0], "call": [0.5, 3.0]})


def play(env, row, action):
    return eqx.filter_jit(env.step)(None, jnp.int32(row), jnp.int32(action), jr.key(0))[1]


def features_of(column):
    frame = pd.DataFrame({"x": column, "y": np.arange(len(column)) % 2})
    return TableBandit(source=frame, label="y").features


def test_a_label_pays_one_when_named():
    env = TableBandit(source=PETS, label="Kind")
    assert env.actions == ("bird", "cat", "dog")
    assert [play(env, 1, action).reward for action in range(3)] == [-1, -1, 1]


def test_numeric_labels_are_in_numeric_order():
    env = TableBandit(source=pd.DataFrame({"y": [10.0, 2.0, 1.0]}), label="y")
    assert env.actions == ("1", "2", "10")
    assert env.features.tolist() == [[1], [1], [1]]


@pytest.mark.parametrize("labels", [["1.1", "1.10"], ["007", "7"], ["$5", "10%"], ["5", "none"]])
def test_a_label_is_the_text_that_was_typed(tmp_path, labels):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"1,{label}\n" for label in labels * 3))
    env = TableBandit(source=tmp_path / "t.csv", label="y")
    assert env.actions == tuple(labels) and env.labels.tolist() == [0, 1] * 3


def test_an_encoder_that_took_its_labels_for_numbers_still_finds_them():
    encoder = Encoder((), ("7", "8"))
    env = TableBandit(source=pd.DataFrame({"y": ["08", "007"]}), label="y", encoder=encoder)
    assert env.labels.tolist() == [1, 0]


def test_regret_is_measured_from_the_rows_best_reward():
    env = TableBandit(source=OFFERS, rewards=("mail", "call"))
    steps = [play(env, row, action) for row in range(2) for action in range(2)]
    assert [step.reward for step in steps] == [1, 0.5, -2, 3]
    assert [step.metrics["regret"] for step in steps] == [0, 0.5, 5, 0]


def test_answers_and_ignored_columns_never_reach_the_features():
    env = TableBandit(source=PETS, label="kind", ignore=("coat",))
    changed = PETS.assign(kind=list("abab"), coat=list("wxyz"))
    other = TableBandit(source=changed, label="kind", ignore=("coat",))
    np.testing.assert_array_equal(env.features, other.features)
    assert env.checksum != other.checksum
    assert TableBandit(source=OFFERS, rewards=("mail", "call")).features.shape == (2, 1)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_features_are_normal_scores_at_any_scale(scale):
    values = np.random.default_rng(0).standard_cauchy(2000)
    expected = stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
    # Knots are an eighth apart in score, which bounds the error of interpolating between them.
    np.testing.assert_allclose(features_of(values * scale)[:, 0], expected, atol=0.125)


@pytest.mark.parametrize("values", [[-1.7e308, 1.7e308], [0, 5e-324, 1e-320], [3, 3], [None, 1]])
def test_extreme_columns_give_finite_features(values):
    assert np.abs(features_of(values)).max() < 5


def test_a_real_table_stays_easy_to_classify():
    datasets = pytest.importorskip("sklearn.datasets")
    env = TableBandit(source=datasets.load_wine(as_frame=True).frame, label="target")
    design = np.column_stack([env.features, np.ones(len(env.features))])
    weights = np.linalg.lstsq(design[::2], np.eye(3)[env.labels[::2]])[0]
    # The data set's own notes report 96% or more for every classifier that they list.
    assert np.mean((design[1::2] @ weights).argmax(axis=1) == env.labels[1::2]) > 0.93


def test_text_with_many_values_has_bounded_width():
    assert features_of([f"town {i % 500}" for i in range(1000)]).shape[1] == MAX_CATEGORIES + 1
    assert features_of([f"id {i}" for i in range(1000)]).shape[1] == 1


def test_a_messy_copy_is_the_same_data(tmp_path):
    messy = PETS.iloc[:, ::-1].rename(columns=str.upper).to_csv(sep=";", decimal=",")
    (tmp_path / "pets.csv").write_text("Our pets\n\n" + messy.replace("True", "TRUE"))
    env = TableBandit(source=str(tmp_path / "pets.csv"), label="kind")
    assert env.checksum == TableBandit(source=PETS, label="kind").checksum
    assert jax.tree.structure(cloudpickle.loads(cloudpickle.dumps(env))) == jax.tree.structure(env)


def test_a_saved_encoder_gives_new_rows_the_training_features():
    env = TableBandit(source=PETS, label="kind")
    encoder = Encoder.from_json(env.encoder.to_json())
    assert encoder == env.encoder
    for row, features in zip(PETS.to_dict("records"), env.features, strict=True):
        np.testing.assert_array_equal(encoder.encode(row), features)
    strange = encoder.encode({"Weight": 1e300, "coat": "curly", "tame": None})
    assert strange.tolist() == [0, 0, 1, 0, 0, 0, env.features[1, 6], 0]
    with pytest.raises(InputError, match="'weight': 'heavy' is not a number"):
        encoder.encode({"weight": "heavy", "coat": "long", "tame": True})
    with pytest.raises(InputError, match="Unknown column 'coat'"):
        encoder.encode({"weight": 1})


def test_another_file_keeps_the_training_encoder_and_action_order():
    trained = TableBandit(source=PETS, label="kind")
    env = TableBandit(
        source=PETS.iloc[[1]].assign(coat="Long", kind="DOG"), label="kind", encoder=trained.encoder
    )
    np.testing.assert_array_equal(env.features, trained.features[[1]])
    assert env.labels.tolist() == [2]
    with pytest.raises(InputError, match="row 1, column 'kind': 'fish' is not among"):
        TableBandit(source=PETS.assign(kind="fish"), label="kind", encoder=trained.encoder)
    with pytest.raises(InputError, match="sees column 'coat'"):
        TableBandit(source=PETS, label="coat", encoder=trained.encoder)
    encoder = TableBandit(source=OFFERS, rewards=("mail", "call")).encoder
    swapped = TableBandit(source=OFFERS, rewards=("call", "mail"), encoder=encoder)
    assert swapped.payoffs[0].tolist() == [1, 0.5]


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (PETS, {}, "either env.label"),
        (PETS, {"label": "kind", "rewards": ("a", "b")}, "not both"),
        (PETS, {"label": "kin"}, "env.label.*nearest is 'kind'"),
        (PETS, {"label": "kind", "ignore": ("id",)}, "env.ignore"),
        (PETS, {"label": "coat"}, "row 4, column 'coat': the cell is empty"),
        (PETS.assign(kind="cat"), {"label": "kind"}, "from 2 to"),
        (PETS.assign(weight=["1", "2", "3 kg", "4"]), {"label": "kind"}, "row 3, column 'weight'"),
        (OFFERS, {"rewards": ("mail", "MAIL")}, "each once"),
        (OFFERS.assign(mail=1e300), {"rewards": ("mail", "call")}, "Rescale"),
    ],
)
def test_a_table_that_cannot_be_a_bandit_is_refused(frame, settings, message):
    with pytest.raises(InputError, match=message):
        TableBandit(source=frame, **settings)


def test_the_checksum_covers_what_only_the_encoder_knows():
    frames = [
        PETS,
        PETS.assign(weight=100 * PETS["weight"]),
        PETS.assign(kind="a " + PETS["kind"]),
        PETS.assign(coat="very " + PETS["coat"]),
        PETS.rename(columns={"weight": "width"}),
    ]
    envs = [TableBandit(source=frame, label="kind") for frame in frames]
    assert len({env.checksum for env in envs}) == len(frames)


def test_messy_headers_leave_the_checksum_of_rewards_alone():
    messy = OFFERS.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ")
    envs = [TableBandit(source=frame, rewards=("mail", "call")) for frame in (OFFERS, messy)]
    assert envs[0].checksum == envs[1].checksum


@pytest.mark.parametrize("places", [["EU", "NA", "US"], ["Europe", "NA", "Asia"]])
def test_a_lone_row_is_encoded_as_it_was_in_training(places):
    table = Table.from_frame(pd.DataFrame({"place": places}))
    encoder = Encoder.fit(table, ["place"], ["a", "b"])

    alone = [encoder.encode({"place": place}) for place in places]

    np.testing.assert_array_equal(alone, encoder.encode_table(table))
    assert alone[1].sum() == ("EU" in places)
