"""The Gower model that users declare, fit, print and store."""

from collections.abc import Mapping, Sequence
from typing import Any

from proxsql.encodings.gower import summary
from proxsql.encodings.gower.encoding import fitted_model
from proxsql.encodings.gower.model import Model
from proxsql.engines.frames.call import Call
from proxsql.engines.frames.inputs import library_of
from proxsql.errors import ProxsqlError, blame


class Gower:
    """How to compare rows of mixed types. Pass it as `measure=`; columns that it does not name are inferred.

    `asymmetric` maps a column to the value that means present, and `ordinal` maps one to its levels, lowest first.
    A pair with fewer than `min_compared` attributes in common has no distance.
    """

    def __init__(
        self,
        *,
        numeric: Sequence[str] = (),
        log_ratio: Sequence[str] = (),
        nominal: Sequence[str] = (),
        symmetric: Sequence[str] = (),
        asymmetric: Mapping[str, Any] | Sequence[str] = (),
        ordinal: Mapping[str, Sequence[Any]] | None = None,
        weights: Mapping[str, float] | None = None,
        min_compared: int = 1,
    ) -> None:
        lists = {"numeric": numeric, "log_ratio": log_ratio, "nominal": nominal, "symmetric": symmetric}
        rest = {"asymmetric": asymmetric, "ordinal": ordinal, "weights": weights, "min_compared": min_compared}
        with blame("Gower"):
            self.model = Model.of({**lists, **rest})

    @classmethod
    def _of(cls, model: Model) -> "Gower":
        gower = cls()
        gower.model = model
        return gower

    def fit(self, data: Any, *, id: str | None = None, on: str | Sequence[str] | None = None) -> "Gower":
        """A new model whose kinds and ranges are fixed by `data`. Fitting again keeps the kinds."""
        on = self.model.names if on is None and self.model.fitted else on
        keywords = {"measure": self._of(self.model.unfitted()), "id": id, "on": on}
        if library_of(data) == "pyspark":
            from proxsql.engines.spark.gower import fit_on_spark

            with blame("Gower.fit"):
                return self._of(fit_on_spark(data, keywords))
        with blame("Gower.fit"):
            call = Call("Gower.fit", data, None, keywords)
            rows = call.problem().left.rows
            if not len(rows):
                raise ProxsqlError("the table has no rows to fit on")
            return self._of(fitted_model([rows], call.options))

    def to_json(self) -> str:
        """Text that `from_json` and SQL's `gower_dist` read, in this and every later release."""
        return self.model.to_json()

    @classmethod
    def from_json(cls, text: str) -> "Gower":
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
