"""The names that the columns of a log of decisions usually have, as patterns for their keys."""

import re
from collections.abc import Iterable, Sequence

from leadline.tables.cells import name_key

ACTION = "action|arm|treatment|variant|offer|decision|choice|itemid"
REWARD = "reward|revenue|payoff|click|clicked|converted|conversion"
PROBABILITY = (
    "(logg(ing|ed)|behaviou?r|action|arm|treatment|assign(ment)?|selection|choice)?"
    "(proba?s?|probabilit(y|ies)|propensit(y|ies)(score)?|pscore)(action)?|paction"
)
WEIGHT = "(sampl(e|ing)|row|case|survey|importance)?(weights?|wt)"
TIME = (
    "(event|sent|send|created|logged|shown|decision|impression|order|visit)?"
    "(time(stamp)?|ts|date(time)?|day|week|month|period)(no|num(ber)?|index|id|utc|ms)?"
    "|(sent|created|logged|shown|decided)(at|on)?"
)
PERSON = "(customer|user|client|visitor|account|patient|member|person|email)(id|no|number)?"


def named(columns: Iterable[str], usual: str) -> list[str]:
    """The columns that have such a name, the longest first."""
    found = (column for column in columns if re.fullmatch(usual, name_key(column)))
    return sorted(found, key=len, reverse=True)


def log_columns(columns: Sequence[str], label: str) -> list[str]:
    """Those that show `label` to hold past actions and not right answers, if any do."""
    action, reward, probability = (named(columns, n)[:1] for n in (ACTION, REWARD, PROBABILITY))
    acts = named([label], ACTION) or not label if action else reward and probability
    is_log = acts and (reward or probability) and not named([label], REWARD)
    return action + reward + probability if is_log else []
