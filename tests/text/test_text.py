"""Labels in any script, in a terminal and in figures."""

import pandas as pd
import pytest
import wcwidth

from ogive.quoting import printable
from ogive.text import table_text
from ogive.text.words import short, wrapped

FAMILY = "👨‍👩‍👧"


@pytest.mark.parametrize("label", ["東京\u3000物語", FAMILY, "❤️", "a\u00a0b", "\U0001fae8"])
def test_text_shows_as_typed(label):
    assert printable(label) == label


def test_controls_are_written_out():
    assert printable("\x1b[2J\n\u202eab\x9b") == r"\x1b[2J\n\u202eab\x9b"


def test_wide_labels_line_up_in_a_terminal():
    table = pd.DataFrame({"n": [1, 22, 333]}, ["東京\u3000物語", "plain", "🎬 night"])
    assert len(set(map(wcwidth.width, table_text(table).splitlines()))) == 1


@pytest.mark.parametrize("most", range(12, 40, 3))
def test_labels_are_cut_between_words(most):
    title = "The Remarkable Chronicles of Somewhere Else: the Second Volume"
    for cut in short(title, most), wrapped(title, most):
        assert set(cut.replace("…", " ").split()) <= set(title.split())
        assert max(map(len, cut.splitlines())) <= most


def test_numbers_and_brackets_are_not_broken():
    assert wrapped("of 9,964 (r = 0.4).", 6).splitlines() == ["of", "9,964", "(r =", "0.4)."]


def test_wide_labels_are_cut_by_their_width_and_an_emoji_stays_whole():
    assert wcwidth.width(short("東京物語" * 5, 24)) <= 24
    assert set(short(FAMILY * 20, 11).replace(FAMILY, "")) == {"…"}
