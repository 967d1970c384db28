"""Telling a log of past decisions from a table of right answers."""

from leadline.tables.table import Table

_ACTIONS = ("action", "arm", "treatment", "variant", "offer", "decision", "choice")
_REWARDS = ("reward", "revenue", "payoff", "click", "clicked", "converted", "conversion")
_PROPENSITIES = ("propensity", "propensity_score", "pscore", "action_probability", "action_prob")
_PROBABILITIES = ("probability", "prob")


def log_pointer(table: Table) -> str:
    """What to tell someone whose column names suggest a log, and otherwise nothing."""
    action, reward, propensity, probability = (
        [name for name in names if table.has(name)][:1]
        for names in (_ACTIONS, _REWARDS, _PROPENSITIES, _PROBABILITIES)
    )
    if not propensity and len(action + reward + probability) < 2:
        return ""
    return (
        f"With the columns {', '.join(action + reward + (propensity or probability))}, it "
        "looks like a log of past decisions, which shows what one action paid and not which was "
        "right. For a log, use `leadline bandit learn` and `leadline bandit assess`."
    )
