"""Lines of synthetic words."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from benchmarks.data.dataset import Dataset
from benchmarks.data.sampler import IntArray, KeyStyle, Sampler

VOCABULARY_SIZE = 1_000_000
WORDS_PER_LINE = 12
DIGITS = "0123456789"
# Each alphabet has one symbol per decimal digit.
ALPHABETS = {
    "ascii": ["etaoinshrd"],
    "non-ascii": ["éñaöißsçrø", "оеаинтсрвл", "αβγδεζηθλμ", "的一是不了人我在有他"],
    "long": [[f"segment{letter}" for letter in "etaoinshrd"]],
}
EDGE_CASES = pl.Series(
    [
        'null NA 007 1e3 "x #y',
        "#y a A a A",
        '"x  two  spaces ',
        "\ttabs\tand\fform feeds",
        "a Windows line end\r",
        "back\\slash, no\N{NO-BREAK SPACE}break",
        "",
    ]
)


@dataclass(frozen=True)
class Text(Dataset):
    """Space-separated words. A distinct ASCII word takes 10 bytes, so 1 GB has 100 million.

    Attributes:
        key_style: The spelling of words. A `long` word has 16 to 72 bytes.
    """

    key_style: KeyStyle = "ascii"

    def generate_lines(self, sampler: Sampler) -> pl.Series:
        line_count = sampler.count
        word_sampler = Sampler(
            self.seed, sampler.start_index * WORDS_PER_LINE, line_count * WORDS_PER_LINE
        )
        keys = word_sampler.sample_keys(self.keys, VOCABULARY_SIZE)
        if self.keys in ("few", "skewed"):
            words = _build_vocabulary(self.key_style).gather(keys)
        else:
            words = _encode_words(10**8 + keys * 123_456_791 % (9 * 10**8), self.key_style)
        columns = [words.slice(index * line_count, line_count) for index in range(WORDS_PER_LINE)]
        lines = pl.select(pl.concat_str(columns, separator=" ")).to_series()
        return sampler.inject_edge_cases(lines, EDGE_CASES)


@cache
def _build_vocabulary(key_style: KeyStyle) -> pl.Series:
    """Return the words by rank. More frequent words are shorter."""
    return _encode_words(np.arange(VOCABULARY_SIZE) * 37 + 11, key_style)


def _encode_words(numbers: IntArray, key_style: KeyStyle) -> pl.Series:
    """Map each of `numbers` to a unique word."""
    number, alphabets = pl.first(), ALPHABETS[key_style]
    words = (
        pl.when(number % len(alphabets) == index).then(
            number.cast(pl.String).str.replace_many(list(DIGITS), list(alphabet))
        )
        for index, alphabet in enumerate(alphabets)
    )
    return pl.LazyFrame({"number": numbers}).select(pl.coalesce(words)).collect().to_series()
