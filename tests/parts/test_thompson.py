import numpy as np
from hypothesis import given, settings, strategies as st
from scipy import integrate, stats

from leadline.parts.thompson import chance_of_being_highest

contenders = st.lists(st.tuples(st.floats(-3, 3), st.floats(0.01, 3)), min_size=1, max_size=5)


@given(contenders)
@settings(max_examples=25, derandomize=True, deadline=None)
def test_chances_are_those_of_a_fine_integral(pairs):
    mean, std = np.array(pairs).T
    scores = np.linspace(-7, 7, 8001)

    def chance(a):
        others = np.arange(len(mean)) != a
        below = stats.norm.cdf(mean[a] + std[a] * scores[:, None], mean[others], std[others])
        return integrate.trapezoid(stats.norm.pdf(scores) * below.prod(axis=1), scores)

    (chances,) = chance_of_being_highest(mean[None], std[None])
    np.testing.assert_allclose(chances, [chance(a) for a in range(len(mean))], atol=0.01)


def test_a_forbidden_action_has_no_chance_at_all():
    (chances,) = chance_of_being_highest(np.array([[-np.inf, 0, 0]]), np.array([[9.0, 1, 1]]))

    assert chances.tolist() == [0, 0.5, 0.5]
