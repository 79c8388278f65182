"""Print proxsql's speed as a multiple of its fastest peer's."""

import argparse
import dataclasses
import importlib
import json
import os
import re
import sys
import warnings
from pathlib import Path

from benchmarks import report
from benchmarks.harness import Row, measure

_BY_MODULE = {
    "scalar": "in_duckdb in_polars polars_attributes start_up",
    "tables": "condensed square neighbours awkward few_columns",
    "searching": "small conditions awkward",
    "frames": "small wide in_parts",
    "macros": "small_joins attributes",
    "index": "few_columns wide_rows estimators",
    "approximate": "growth patches embeddings",
    "mixed": "gower",
    "gower_scale": "against_faiss scaling",
    "sparse": "fingerprints sets_and_documents",
    "text": "radius_joins best_matches best_matches_among_more a_million matrices in_duckdb in_polars gower",
    "series": "warping",
    "analysis": "analysis",
    "predictions": "regression imputation matching",
    "clusters": "medoids density growth hierarchies awkward",
    "sweep": "scalar_functions table_functions",
}
SUITES = [f"{module}.{function}" for module, functions in _BY_MODULE.items() for function in functions.split()]
# Each library reads these as it loads.
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--only", default="", help="a regular expression that a case's group and detail must match")
    parser.add_argument("--results", type=Path, help="a JSON file that keeps each suite's latest rows")
    parser.add_argument("--docs", action="store_true", help="rewrite the table and chart in docs/")
    parser.add_argument("--avx2", action="store_true", help="hold proxsql, FAISS, NumPy and BLAS to AVX2")
    arguments = parser.parse_args()
    if arguments.avx2 and not _AVX2.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | _AVX2)
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}")
    warnings.simplefilter("ignore")

    results = json.loads(arguments.results.read_text()) if arguments.results and arguments.results.exists() else {}
    disagreements = []
    for suite in arguments.suites or SUITES:
        module, function = suite.split(".")
        results[suite] = []
        for case in getattr(importlib.import_module(f"benchmarks.{module}"), function)():
            if re.search(arguments.only, f"{case.group}: {case.detail}"):
                try:
                    row = measure(case)
                except AssertionError as disagreement:
                    disagreements.append(str(disagreement))
                    continue
                results[suite].append(dataclasses.asdict(row))
                print(report.line(row), flush=True)
        if arguments.results:
            arguments.results.write_text(json.dumps(results))
    rows = [Row(**row) for suite in SUITES for row in results.get(suite, [])]
    if below := sorted((row for row in rows if row.ratio < row.target), key=lambda row: row.ratio / row.target):
        print("\nBelow target, worst first:", *map(report.line, below), sep="\n")
    if disagreements:
        raise SystemExit("\n".join(disagreements))
    if arguments.docs:
        report.write_docs(rows)


main()
