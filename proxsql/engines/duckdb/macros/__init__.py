"""The table macros: SQL that hands a table's rows to an operation, and reads its result back.

A macro (signatures.py) only names the user's columns. When DuckDB binds a call, Python writes the rest of its query
(queries.py). That feeds the rows to Python chunk by chunk (inputs.py), where a job computes the result (calls.py). A
recursive CTE asks the job for its next batch until it is done, so a result streams, and DuckDB can stop the query
between any two steps.
"""
