"""Answers in words are refused without `levels`, and an order is offered only if they state one."""

import pandas as pd
import pytest

import ogive
from ogive import DataError, Model


def order_offered(labels):
    with pytest.raises(DataError, match="order") as caught:
        ogive.lower(Model("y ~ 1"), pd.DataFrame({"y": labels}))
    return str(caught.value).partition("levels=")[2].partition("]")[0]


@pytest.mark.parametrize(
    "labels",
    [
        ["(1) not at all", "(2)", "(3)", "(4)", "(5) very"],
        ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"],
        ["poor", "fair", "good", "excellent"],
    ],
)
def test_an_order_that_the_labels_state_is_offered(labels):
    assert order_offered(labels[::2] + labels[1::2]) == repr(labels)[:-1]


@pytest.mark.parametrize(
    "labels",
    [
        ["schlecht", "mittel", "gut"],
        ["2 days", "1 week", "6 months"],
        ["insufficient", "interesting", "important"],
        ["not at all", "a little", "quite a bit", "a lot"],
    ],
)
def test_no_other_order_is_offered(labels):
    assert order_offered(labels) == ""
