"""The measures' maths and their registry, a file a family. Importing a family declares its measures."""

# isort: off
from proxsql.maths import differences, directions, covariance, binary, distribution, geographic  # noqa: F401
from proxsql.maths import text, series, gower  # noqa: F401
