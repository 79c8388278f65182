"""The measures' maths and their registry, a file a family. Importing a family declares its measures."""

# isort: off
from proxsql.maths import differences, directions, covariance, binary, distribution, geographic, gower, series  # noqa: F401
