"""The measures in Spark SQL, and table functions on Spark DataFrames."""
