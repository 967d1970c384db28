"""A lone value means what it would in a table."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest

from leadline.bandit.dates import seconds
from leadline.tables import cells
from leadline.tables.table import Table


def test_numbers_are_read_as_a_table_reads_them():
    typed = ["1", " 2.5 ", "-3e2", "$1,234.50", "50%", "(3)", "−4", "NA", "?", "", "none"]
    table = Table.from_frame(pd.DataFrame({"x": typed, "y": 0}))

    np.testing.assert_equal(list(map(cells.number, typed)), table.numbers("x", allow_empty=True))


def test_other_kinds_of_number():
    given = [True, "FALSE", np.float32(2), decimal.Decimal("1.5"), pd.Timedelta("1min"), 10**400]

    assert list(map(cells.number, given)) == [1, 0, 2, 1.5, 60, np.inf]
    assert np.isnan([cells.number(gap) for gap in (None, pd.NA, pd.NaT)]).all()


@pytest.mark.parametrize("value", ["3o", "1_000", [1], {"a": 1}, datetime.date(2025, 1, 1)])
def test_what_is_no_number_is_refused(value):
    with pytest.raises(ValueError):
        cells.number(value)


def test_a_name_survives_a_trip_through_a_spreadsheet():
    for forms in ([7, 7.0, "7"], [True, "TRUE"], ["-10% off", "'-10% off"]):
        assert len(set(map(cells.spelling, forms))) == 1
    names = ["7", "007", "7.0", "12345678901234567", "12345678901234568", "x9Kq", "x9kQ"]
    assert len(set(map(cells.spelling, names))) == len(names)


def test_every_form_of_a_date_is_read_by_its_own_clock():
    moment = datetime.datetime(1970, 1, 2, 1)
    forms = [moment, pd.Timestamp(moment, tz="Asia/Tokyo"), np.datetime64(moment)]

    assert set(map(seconds, [*forms, "1970-01-02 01:00", "1970-01-02T01:00Z"])) == {90_000}
    with pytest.raises(ValueError):
        seconds("01/02/2024")
