"""The registry and the maths, a file a family. Importing a family declares its measures."""

# isort: off
from proxsql.measures import differences, directions, covariance, binary, distribution, geographic, gower  # noqa: F401
