"""However a study is nested, it gets one short message, and before anything costly reads it."""

import functools
import tomllib

import gymnasium
import pytest

import leadline
from leadline.config.study_file import read_study
from leadline.errors import InputError

STUDY = {"agent": "dqn", "env": "deep-sea"}
HEAD = 'agent = "dqn"\nenv = "deep-sea"\n'


def nested(wrap, depth=5000):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), 1)


def holding_itself():
    values = []
    values.append(values)
    return values


def assert_refused(call, match):
    with pytest.raises(InputError, match=match) as error:
        call()
    assert len(str(error.value)) <= 2000 and "\n" not in str(error.value)


DEEP_TEXT = {
    "brackets": "x = " + "[" * 600 + "]" * 600,
    "unclosed brackets": "x = " + "[" * 500_000,
    "brackets on many lines": "x = " + "[ # ]\n" * 600,
    "brackets between strings": "x = " + '["]", ' * 600,
    "brackets after a long string": 'x = ["""a"""", \'\'\'b\'\'\'\', "\\"", ' + "[" * 600,
    "inline tables": "x = " + "{a = " * 600 + "1" + "}" * 600,
    "dotted key": "a." * 20_000 + "a = 1",
    "spaced key": "a . " * 20_000 + "a = 1",
    "quoted key": "\"a=\".'b,'." * 10_000 + "a = 1",
    "dotted header": "[" + "a." * 20_000 + "a]",
    "dotted header of parts": "[[" + "a." * 20_000 + "a]]",
    "dotted key in a table": "set = {" + "a." * 20_000 + "a = 1}",
}


@pytest.mark.parametrize("kind", DEEP_TEXT)
def test_a_deep_file_is_refused_before_it_is_parsed(kind, tmp_path, monkeypatch):
    (tmp_path / "study.toml").write_text(HEAD + DEEP_TEXT[kind])
    monkeypatch.setattr(tomllib, "loads", lambda text: pytest.fail("It was parsed."))
    assert_refused(lambda: leadline.estimate(tmp_path / "study.toml"), "more than 32")


ODD_TEXT = {
    "keys in tables": ("set = " + ("{" + "a." * 30 + "a = ") * 30 + "1" + "}" * 30, "nested"),
    "long key": ("a" * 500_000 + " = 1", "key of 500,000 characters"),
    "long number": ("seeds = " + "9" * 5000, "not valid TOML"),
    "long hexadecimal": ("set.env.size = 0x" + "f" * 5000, "300 digits"),
    "long name": ('preset = "' + "a" * 500_000 + '"', "Unknown preset"),
    "unclosed strings": ('x = """' + '\\"""' * 100_000 + "\\", "not valid TOML"),
}


@pytest.mark.parametrize("kind", ODD_TEXT)
def test_a_file_with_something_huge_gets_a_short_message(kind, tmp_path):
    text, message = ODD_TEXT[kind]
    (tmp_path / "study.toml").write_text(HEAD + text)
    assert_refused(lambda: leadline.estimate(tmp_path / "study.toml"), message)


def test_dots_and_brackets_in_strings_comments_and_numbers_do_not_count(tmp_path):
    noise = "[{." * 100
    text = f'# {noise}\na = \'{noise}\'\nb = "\\"{noise}"\nc = """\n"{noise}"""\n'
    text += f"d = '''\n{noise}'''\ne = {[0.5] * 100}\nf = {[[1, 2]] * 100}\n"
    (tmp_path / "study.toml").write_text(text)
    assert read_study(tmp_path / "study.toml") == tomllib.loads(text)


VALUES = {
    "lists": lambda: nested(lambda inner: [inner]),
    "tuples": lambda: nested(lambda inner: (inner,)),
    "dictionaries": lambda: nested(lambda inner: {"a": inner}),
    "a long number": lambda: 10**5000,
    "a long key": lambda: {"a" * 40_000: 1},
}
ENDLESS = {
    "a cycle": holding_itself,
    "shared lists": lambda: nested(lambda inner: [inner] * 1000, depth=10),
    "a long range": lambda: range(10**30),
}


@pytest.mark.parametrize("kind", VALUES | ENDLESS)
def test_a_deep_dictionary_is_refused_wherever_it_goes_in(kind, tmp_path):
    value, space = (VALUES | ENDLESS)[kind](), gymnasium.spaces.Discrete(2)
    settings = {"agent.hidden_sizes": value}
    for call in (
        lambda: leadline.sweep(STUDY | {"seeds": value}, out=tmp_path),
        lambda: leadline.estimate(STUDY | {"grid": settings}, out=tmp_path),
        lambda: leadline.run("dqn", "deep-sea", settings=settings, out=tmp_path),
        lambda: leadline.Explorer("dqn", space, space, settings=settings),
        lambda: leadline.evaluate(tmp_path / "agent.npz", settings=settings),
    ):
        assert_refused(call, "levels deep|holds|has a key")


@pytest.mark.parametrize(
    ("env", "key", "value"),
    [
        ("gymnasium:FrozenLake-v1", "env.options", "[" * 100_000),
        ("gymnasium:FrozenLake-v1", "env.options", '{"desc": ' + "[" * 600 + "]" * 600 + "}"),
        ("gymnax:CartPole-v1", "env.options", '{"a":' * 20_000),
        ("deep-sea", "env.size", "[" * 100_000),
        ("deep-sea", "env.size", "9" * 100_000),
        ("deep-sea", "agent." * 7000, "1"),
    ],
    ids=lambda text: text[:12],
)
def test_deep_text_in_a_setting_gets_a_short_message(env, key, value, tmp_path):
    study = {"agent": "dqn", "env": env, "set": {key: value}}
    assert_refused(lambda: leadline.estimate(study, out=tmp_path), "nested|cannot be used|a key of")
