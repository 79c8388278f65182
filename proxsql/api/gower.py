"""The Gower model that users declare, fit, print and store."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from proxsql.encodings.gower import summary
from proxsql.encodings.gower.model import Model
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.inputs import library_of
from proxsql.errors import ProxsqlError, blame
from proxsql.operations.gower_fit import fitted_on


class Gower:
    """How to compare rows of mixed types: the weighted mean of a 0-to-1 difference in each attribute.

    Pass it as `measure=`. Columns that it does not name are inferred from their types.

    Args:
        numeric: Columns compared by their difference over their range.
        log_ratio: The same on logarithms.
        nominal: Labels, which match whatever their letter case, spacing or Unicode form.
        exact: Labels compared as they are.
        symmetric: Columns with two states.
        asymmetric: Each column's value that means present; it is left out where both rows lack it.
        ordinal: Each column's levels, lowest first.
        text: Names and other free text, compared by `fuzzy`.
        sets: List columns, compared by `set_jaccard`.
        places: A name for each place, with its latitude and longitude columns.
        weights: A weight by attribute, the rest weighing 1; or "balanced", for 1 ÷ each one's mean difference.
        min_compared: The fewest attributes that a pair needs for a distance. By default any one will do, and a
            neighbour needs half of a row's known attributes.

    >>> people = pl.DataFrame({"age": [20, 30, 60], "tier": ["gold", "Gold ", "bronze"]})
    >>> spec = proxsql.Gower(ordinal={"tier": ["bronze", "silver", "gold"]})
    >>> proxsql.knn_join(people, k=1, measure=spec)["dist"].to_list()
    [0.125, 0.125, 0.875]
    """

    def __init__(
        self,
        *,
        numeric: Sequence[str] = (),
        log_ratio: Sequence[str] = (),
        nominal: Sequence[str] = (),
        exact: Sequence[str] = (),
        symmetric: Sequence[str] = (),
        asymmetric: Mapping[str, Any] | Sequence[str] = (),
        ordinal: Mapping[str, Sequence[Any]] | None = None,
        text: Sequence[str] = (),
        sets: Sequence[str] = (),
        places: Mapping[str, Sequence[str]] | None = None,
        weights: Mapping[str, float] | Literal["balanced"] | None = None,
        min_compared: int | None = None,
    ) -> None:
        spec = {name: value for name, value in locals().items() if name != "self"}
        with blame("Gower"):
            self.model = Model.of(spec)

    @classmethod
    def _of(cls, model: Model) -> "Gower":
        gower = cls()
        gower.model = model
        return gower

    def fit(self, data: Any, *, id: str | None = None, on: str | Sequence[str] | None = None) -> "Gower":
        """A new model whose kinds and ranges are fixed by `data`. Fitting again keeps the kinds.

        >>> model = proxsql.Gower().fit(pl.DataFrame({"age": [20, 60]}))
        >>> proxsql.pairwise(pl.DataFrame({"age": [30, 40]}), measure=model)["dist"].to_list()
        [0.25]
        """
        on = self.model.names if on is None and self.model.fitted else on
        keywords = {"measure": self._of(self.model.unfitted()), "id": id, "on": on}
        if library_of(data) == "pyspark":
            from proxsql.engines.spark.gower import fit_on_spark

            with blame("Gower.fit"):
                return self._of(fit_on_spark(data, keywords))
        with blame("Gower.fit"):
            return self._of(fitted_on(Call("Gower.fit", data, None, keywords).problem()))

    def to_json(self) -> str:
        """Text that `from_json` and SQL's `gower_dist` read, in this and every later release.

        >>> proxsql.Gower(nominal=["city"]).to_json()[:42]
        '{"format": "proxsql.gower", "version": 2, '
        """
        return self.model.to_json()

    @classmethod
    def from_json(cls, text: str) -> "Gower":
        """The model that `to_json` or SQL's `gower_fit` wrote, in this or any earlier release.

        >>> spec = proxsql.Gower(nominal=["city"])
        >>> proxsql.Gower.from_json(spec.to_json()) == spec
        True
        """
        with blame("Gower.from_json"):
            if not isinstance(text, str | bytes):
                raise ProxsqlError(f"expected JSON text, got a {type(text).__name__}")
            return cls._of(Model.from_json(text))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gower) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __repr__(self) -> str:
        return summary.as_text(self.model)

    def _repr_html_(self) -> str:
        return summary.as_html(self.model)
