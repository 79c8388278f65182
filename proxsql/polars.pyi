# Written by `python tests/test_docs.py`.

from collections.abc import Callable
from typing import Any

import polars as pl

from proxsql.engines.polars.arguments import IntoVector

def __getattr__(name: str) -> Callable[..., pl.Expr]: ...

class Expr(pl.Expr):
    prox: Namespace

def col(name: Any, *more_names: Any) -> Expr: ...
def angular_dist(a: IntoVector, b: IntoVector, w: Any = None, missing: str = "null") -> pl.Expr: ...

angular_sim = angular_dist

def as_binary(x: Any) -> pl.Expr: ...
def asymmetric_binary_dist(a: Any, b: Any) -> pl.Expr: ...

asymmetric_binary_sim = asymmetric_binary_dist
braunblanquet_dist = angular_dist
braunblanquet_sim = angular_dist
braycurtis_dist = angular_dist
braycurtis_sim = angular_dist
canberra_dist = angular_dist
chebyshev_dist = angular_dist
chisquare_dist = angular_dist
cityblock_dist = angular_dist

def clean_text(text: Any) -> pl.Expr: ...

contingency = asymmetric_binary_dist
correlation_dist = angular_dist
correlation_sim = angular_dist
cosine_dist = angular_dist
cosine_sim = angular_dist

def damerau_dist(a: IntoVector, b: IntoVector) -> pl.Expr: ...

dice_dist = angular_dist
dice_sim = angular_dist

def discretize(x: Any, edges: Any) -> pl.Expr: ...

dot_dist = angular_dist
dot_sim = angular_dist

def dtw_dist(
    a: IntoVector, b: IntoVector, band: float | str | pl.Expr | None = None, missing: str = "null"
) -> pl.Expr: ...

edit_dist = damerau_dist
edit_sim = damerau_dist
euclidean_dist = angular_dist
faith_dist = angular_dist
faith_sim = angular_dist
fuzzy_dist = damerau_dist
fuzzy_sim = damerau_dist

def gower_dist(a: IntoVector, b: IntoVector, model: Any) -> pl.Expr: ...

gower_sim = gower_dist
hamann_dist = angular_dist
hamann_sim = angular_dist
hamming_dist = angular_dist
haversine_dist = angular_dist
hellinger_dist = angular_dist
indel_dist = damerau_dist
indel_sim = damerau_dist
jaccard_dist = angular_dist
jaccard_sim = angular_dist
jaro_dist = damerau_dist
jaro_sim = damerau_dist
jaro_winkler_dist = damerau_dist
jaro_winkler_sim = damerau_dist
jensenshannon_dist = angular_dist
kulczynski_dist = angular_dist
kulczynski_sim = angular_dist
levenshtein_dist = damerau_dist

def mahalanobis_dist(
    a: IntoVector, b: IntoVector, spread: IntoVector, w: Any = None, missing: str = "null"
) -> pl.Expr: ...

manhattan_dist = angular_dist
matching_dist = angular_dist
matching_sim = angular_dist

def minkowski_dist(
    a: IntoVector, b: IntoVector, p: float | str | pl.Expr = 2.0, w: Any = None, missing: str = "null"
) -> pl.Expr: ...
def minmax_scale(x: Any, lo: Any = 0, hi: Any = 1, partition_by: Any = None) -> pl.Expr: ...
def ngram_counts(text: Any, n: Any = 3) -> pl.Expr: ...
def nominal_dist(a: Any, b: Any, w: Any = None) -> pl.Expr: ...

nominal_sim = nominal_dist
ochiai_dist = angular_dist
ochiai_sim = angular_dist

def ordinal_dist(x: Any, y: Any, levels: Any) -> pl.Expr: ...
def ordinal_rank(x: Any, levels: Any) -> pl.Expr: ...

ordinal_sim = ordinal_dist
ordinal_z = ordinal_rank
osa_dist = damerau_dist
phi_dist = angular_dist
phi_sim = angular_dist
rogerstanimoto_dist = angular_dist
rogerstanimoto_sim = angular_dist
russellrao_dist = angular_dist
russellrao_sim = angular_dist
set_cosine_dist = angular_dist
set_cosine_sim = angular_dist
set_dice_dist = angular_dist
set_dice_sim = angular_dist
set_jaccard_dist = angular_dist
set_jaccard_sim = angular_dist
set_overlap_dist = angular_dist
set_overlap_sim = angular_dist
seuclidean_dist = mahalanobis_dist
simpson_dist = angular_dist
simpson_sim = angular_dist
sokalsneath_dist = angular_dist
sokalsneath_sim = angular_dist
spearman_dist = angular_dist
spearman_sim = angular_dist
sqeuclidean_dist = angular_dist
supremum_dist = angular_dist
symmetric_binary_dist = asymmetric_binary_dist
symmetric_binary_sim = asymmetric_binary_dist
tanimoto_dist = angular_dist
tanimoto_sim = angular_dist
term_counts = clean_text

def tf_idf(counts: Any) -> pl.Expr: ...

total_variation_dist = angular_dist
trigram_dist = damerau_dist
trigram_sim = damerau_dist
yule_dist = angular_dist
yule_sim = angular_dist

def zscore(x: Any, partition_by: Any = None) -> pl.Expr: ...

class Namespace:
    def __getattr__(self, name: str) -> Callable[..., pl.Expr]: ...
    def angular_dist(self, b: IntoVector, w: Any = None, missing: str = "null") -> pl.Expr: ...
    angular_sim = angular_dist
    def as_binary(self) -> pl.Expr: ...
    def asymmetric_binary_dist(self, b: Any) -> pl.Expr: ...
    asymmetric_binary_sim = asymmetric_binary_dist
    braunblanquet_dist = angular_dist
    braunblanquet_sim = angular_dist
    braycurtis_dist = angular_dist
    braycurtis_sim = angular_dist
    canberra_dist = angular_dist
    chebyshev_dist = angular_dist
    chisquare_dist = angular_dist
    cityblock_dist = angular_dist
    clean_text = as_binary
    contingency = asymmetric_binary_dist
    correlation_dist = angular_dist
    correlation_sim = angular_dist
    cosine_dist = angular_dist
    cosine_sim = angular_dist
    def damerau_dist(self, b: IntoVector) -> pl.Expr: ...
    dice_dist = angular_dist
    dice_sim = angular_dist
    def discretize(self, edges: Any) -> pl.Expr: ...
    dot_dist = angular_dist
    dot_sim = angular_dist
    def dtw_dist(self, b: IntoVector, band: float | str | pl.Expr | None = None, missing: str = "null") -> pl.Expr: ...
    edit_dist = damerau_dist
    edit_sim = damerau_dist
    euclidean_dist = angular_dist
    faith_dist = angular_dist
    faith_sim = angular_dist
    fuzzy_dist = damerau_dist
    fuzzy_sim = damerau_dist
    def gower_dist(self, b: IntoVector, model: Any) -> pl.Expr: ...
    gower_sim = gower_dist
    hamann_dist = angular_dist
    hamann_sim = angular_dist
    hamming_dist = angular_dist
    haversine_dist = angular_dist
    hellinger_dist = angular_dist
    indel_dist = damerau_dist
    indel_sim = damerau_dist
    jaccard_dist = angular_dist
    jaccard_sim = angular_dist
    jaro_dist = damerau_dist
    jaro_sim = damerau_dist
    jaro_winkler_dist = damerau_dist
    jaro_winkler_sim = damerau_dist
    jensenshannon_dist = angular_dist
    kulczynski_dist = angular_dist
    kulczynski_sim = angular_dist
    levenshtein_dist = damerau_dist
    def mahalanobis_dist(self, b: IntoVector, spread: IntoVector, w: Any = None, missing: str = "null") -> pl.Expr: ...
    manhattan_dist = angular_dist
    matching_dist = angular_dist
    matching_sim = angular_dist
    def minkowski_dist(
        self, b: IntoVector, p: float | str | pl.Expr = 2.0, w: Any = None, missing: str = "null"
    ) -> pl.Expr: ...
    def minmax_scale(self, lo: Any = 0, hi: Any = 1, partition_by: Any = None) -> pl.Expr: ...
    def ngram_counts(self, n: Any = 3) -> pl.Expr: ...
    def nominal_dist(self, b: Any, w: Any = None) -> pl.Expr: ...
    nominal_sim = nominal_dist
    ochiai_dist = angular_dist
    ochiai_sim = angular_dist
    def ordinal_dist(self, y: Any, levels: Any) -> pl.Expr: ...
    def ordinal_rank(self, levels: Any) -> pl.Expr: ...
    ordinal_sim = ordinal_dist
    ordinal_z = ordinal_rank
    osa_dist = damerau_dist
    phi_dist = angular_dist
    phi_sim = angular_dist
    rogerstanimoto_dist = angular_dist
    rogerstanimoto_sim = angular_dist
    russellrao_dist = angular_dist
    russellrao_sim = angular_dist
    set_cosine_dist = angular_dist
    set_cosine_sim = angular_dist
    set_dice_dist = angular_dist
    set_dice_sim = angular_dist
    set_jaccard_dist = angular_dist
    set_jaccard_sim = angular_dist
    set_overlap_dist = angular_dist
    set_overlap_sim = angular_dist
    seuclidean_dist = mahalanobis_dist
    simpson_dist = angular_dist
    simpson_sim = angular_dist
    sokalsneath_dist = angular_dist
    sokalsneath_sim = angular_dist
    spearman_dist = angular_dist
    spearman_sim = angular_dist
    sqeuclidean_dist = angular_dist
    supremum_dist = angular_dist
    symmetric_binary_dist = asymmetric_binary_dist
    symmetric_binary_sim = asymmetric_binary_dist
    tanimoto_dist = angular_dist
    tanimoto_sim = angular_dist
    term_counts = as_binary
    tf_idf = as_binary
    total_variation_dist = angular_dist
    trigram_dist = damerau_dist
    trigram_sim = damerau_dist
    yule_dist = angular_dist
    yule_sim = angular_dist
    def zscore(self, partition_by: Any = None) -> pl.Expr: ...
