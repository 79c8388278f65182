"""Match two messy lists of names, then group the duplicates in one table. All the names are made up."""

import polars as pl

import proxsql

pl.Config.set_tbl_rows(-1)

suppliers = pl.DataFrame(
    {
        "name": [
            "Bäckerei Müller GmbH",
            "Harbour Light Chandlers",
            "O'Neill & Sons Plumbing",
            "Redfern Office Supplies Ltd",
            "Søndergaard Logistics",
            "Three Oaks Catering",
        ]
    }
)
invoices = pl.DataFrame(
    {
        "name": [
            "MULLER BACKEREI GMBH",
            "Harbor Light Chandlers",
            "ONeill and Sons Plumbing",
            "Redfern Office Suplies",
            "Logistics, Sondergaard",
            "Twin Lakes Catering",
            "Zenith Optics",
            " - ",
        ]
    }
)


def middle_of_widest_gap(distances: pl.Series) -> float:
    """True matches gather at small distances and strangers at large ones. Read the pairs before trusting the gap."""
    ordered = distances.drop_nulls().sort()
    after = ordered.diff().arg_max()
    return (ordered[after - 1] + ordered[after]) / 2


nearest = proxsql.knn_join(invoices, suppliers, on="name", measure="fuzzy", k=1, keep=["name"])
print("Each invoice's nearest supplier, right or wrong:")
print(nearest.select("left_name", "right_name", "dist").sort("dist", nulls_last=True))

matches = proxsql.knn_join(invoices, suppliers, on="name", measure="fuzzy", k=1, radius=0.2, keep=["name"])
print("\nThe pairs turn wrong above 0.2. With that radius:")
print(matches.select("left_name", "right_name"))

customers = pl.DataFrame(
    [
        ("Kayla Harrington", "12 Maltby Circuit", "Coolaroo", "1975-06-12"),
        ("Harington, Kayla", "12 Maltby Cct", "Coolaroo", "1975-06-12"),
        ("K. Harrington", "12 Maltby Circuit", None, "1975-06-12"),
        ("Lachlan Berry", "69 Giblin Street", "Bittern", "1999-02-19"),
        ("LACHLAN BERY", "69 Giblin St", "Bittern", None),
        ("Kayla Berry", "4 Ocean Road", "Bittern", "1960-11-30"),
        ("Deakin Waller", "48 Goldfinch Circuit", "Canterbury", "1982-03-07"),
    ],
    schema=["name", "street", "town", "born"],
    orient="row",
)
# One string for the whole record: trigrams do not mind fields that are swapped or missing.
records = customers.select(record=pl.concat_str(pl.all(), separator=" ", ignore_nulls=True))
radius = middle_of_widest_gap(proxsql.knn_join(records, measure="trigram", k=1)["dist"])
groups = proxsql.dbscan(records, measure="trigram", radius=radius, min_samples=1)
print(f"\nGroups of duplicates, within {radius:.2f}:")
print(customers.with_columns(group=groups["cluster"]))
