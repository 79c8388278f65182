"""Refusing to guess that text is a label when it looks like something else."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import is_text
from proxsql.columns.labels import without_blanks
from proxsql.columns.spelling import merge_spellings
from proxsql.encodings.gower.numbers import ISO_DATE
from proxsql.errors import ProxsqlError

_IDENTIFIER_FROM_ROWS = 50
_LABELS_KEPT = 1 << 16
_NUMBER_AS_TYPED = r"^[(+\-−]?\s*[$€£¥]?\s*[+-]?[.,]?\d[\d.,'\s\x{A0}\x{202F}]*([eE][+-]?\d+)?\s*[%$€£¥)]?$"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DATES = (
    r"\d{4}[-/]\d\d?[-/]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    rf"\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_DATE_AS_TYPED = rf"^({'|'.join(_DATES)})([ T]\d\d?:\d\d.*)?$"
_PLACEHOLDER = r"(?i)^(n/?a|#n/a|n\.a\.|nan|null|none|missing|unknown|[-–—?.]+)$"
_BEYOND_DOUBT = rf"{ISO_DATE}|^-?(0|[1-9]\d*)(\.\d+)?$"
_PATTERNS = (_PLACEHOLDER, _DATE_AS_TYPED, _NUMBER_AS_TYPED, ",", _BEYOND_DOUBT)
_IS_PLACEHOLDER, _IS_DATE, _IS_NUMBER, _HAS_COMMA, _IS_PLAIN, _IS_PADDED = (1 << bit for bit in range(6))


def compare_exactly(name: str) -> str:
    return f"declare it exact to compare it as it is, with Gower(exact=[{name!r}]), or put it in one case"


def _looks(labels: pa.Array) -> np.ndarray:
    """Each label's bits for the patterns that it matches."""
    trimmed = pc.utf8_trim_whitespace(labels)
    found = [pc.match_substring_regex(trimmed, pattern).to_numpy(zero_copy_only=False) for pattern in _PATTERNS]
    found.append(pc.not_equal(trimmed, labels).to_numpy(zero_copy_only=False))
    return np.packbits(found, axis=0, bitorder="little")[0]


@dataclass(frozen=True)
class Text:
    """What some rows of a text column hold. Its size is bounded, and a sum of them does not depend on their order."""

    rows: Counter[int]  # by looks
    examples: dict[int, str]  # the first label of each look, in sort order
    labels: pa.Array  # distinct: all, or the first ones in sort order
    counts: np.ndarray  # the rows of each

    @staticmethod
    def of(column: pa.Array) -> "Text":
        column = without_blanks(column)
        texts = column.drop_null() if is_text(column.type) else pa.array([], pa.string())  # the rest have no values
        found, counts = texts.cast(pa.large_string()).value_counts().flatten()
        looks, counts = _looks(found), counts.to_numpy()
        kinds = {int(look): np.flatnonzero(looks == look) for look in np.unique(looks)}
        return Text(
            Counter({look: int(counts[places].sum()) for look, places in kinds.items()}),
            {look: pc.min(found.take(places)).as_py() for look, places in kinds.items()},
            *_first_ones(found, counts),
        )

    def __add__(self, other: "Text") -> "Text":
        examples = self.examples | {
            look: min(label, self.examples.get(look, label)) for look, label in other.examples.items()
        }
        both = pa.concat_arrays([self.labels, other.labels]).dictionary_encode()
        counts = np.bincount(both.indices.to_numpy(), np.concatenate([self.counts, other.counts]))
        return Text(self.rows + other.rows, examples, *_first_ones(both.dictionary, counts))

    @property
    def is_numeric(self) -> bool:
        """Whether it is ISO dates, or numbers with stray spaces. Clean digits that were left as text may be codes."""
        return all(look & _IS_PLAIN for look in self.rows) and any(look & (_IS_PADDED | _IS_DATE) for look in self.rows)

    def refuse_meaningful_case(self, name: str) -> None:
        merge_spellings(self.labels.sort(), compare_exactly(name))

    def refuse_doubtful(self, name: str) -> None:
        as_labels = f"or declare it nominal to compare it as labels: Gower(nominal=[{name!r}])"
        telling = sum(rows for look, rows in self.rows.items() if not look & _IS_PLACEHOLDER)
        for bit, what in ((_IS_DATE, "dates"), (_IS_NUMBER, "numbers")):
            if 2 * sum(rows for look, rows in self.rows.items() if look & bit) > telling:
                oddest = min(self.examples, key=lambda look, bit=bit: (look & bit, not look & _HAS_COMMA, look))  # type: ignore[misc]
                raise ProxsqlError(
                    f"it is text but mostly {what}, with values such as {self.examples[oddest]!r}; "
                    f"read it as {what}, {as_labels}"
                )
        if len(self.labels) == self.counts.sum() >= _IDENTIFIER_FROM_ROWS:
            first = min(self.examples.values())
            raise ProxsqlError(
                f"it has a new value in every row, such as {first!r}; make it the id, leave it out, "
                f"declare it text to compare its spelling, with Gower(text=[{name!r}]), {as_labels}"
            )


def _first_ones(labels: pa.Array, counts: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    if len(labels) <= _LABELS_KEPT:
        return labels, counts
    kept = pc.sort_indices(labels).to_numpy()[:_LABELS_KEPT]
    return labels.take(kept), counts[kept]
