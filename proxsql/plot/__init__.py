"""Charts of distances, as Altair charts.

They take the table functions' arguments. Each keeps its data under Altair's limit of 5,000 rows, and says in its
subtitle what it summarised or left out. Users' text is only ever a value or a title, never a field name or expression.
"""

from proxsql.errors import needs_extra

with needs_extra("plot"):
    from proxsql.plot.dendrograms import dendrogram
    from proxsql.plot.distances import distances
    from proxsql.plot.explanations import explain
    from proxsql.plot.heatmaps import heatmap
    from proxsql.plot.maps import map

__all__ = ["dendrogram", "distances", "explain", "heatmap", "map"]
