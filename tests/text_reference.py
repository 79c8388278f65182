"""Independent values for the text measures, and texts that try them."""

import json
import random
import re
import unicodedata
from pathlib import Path

import numpy as np
from rapidfuzz import distance

POSTGRESQL = json.loads((Path(__file__).parent / "data/pg_trgm.json").read_text(encoding="utf-8"))["cases"]
ALPHABETS = ["ab", "abcd", "abcdefghijklmnopqrstuvwxyz  ", "abAB é,", "жук東京😀 a"]


def _sorted_words(text):
    """Right for ALPHABETS only; test_text.py has clean_text's own cases."""
    return " ".join(sorted(text.lower().replace("é", "e").replace(",", " ").split()))


def _fuzzy(a, b):
    a, b = _sorted_words(a), _sorted_words(b)
    return distance.Indel.normalized_distance(a, b) if a and b else None


def _trigram(a, b):
    a, b = (
        {f"  {word} "[at : at + 3] for word in re.findall(r"[^\W_]+", text.lower()) for at in range(len(word) + 1)}
        for text in (a, b)
    )
    return len(a ^ b) / len(a | b) if a and b else None


DISTANCES = {
    "levenshtein": distance.Levenshtein.distance,
    "osa": distance.OSA.distance,
    "damerau": distance.DamerauLevenshtein.distance,
    "edit": distance.Levenshtein.normalized_distance,
    "indel": distance.Indel.normalized_distance,
    "jaro": distance.Jaro.distance,
    "jaro_winkler": distance.JaroWinkler.distance,
    "trigram": _trigram,
    "fuzzy": _fuzzy,
}


def expected(measure, a, b):
    if a is None or b is None:
        return None
    return DISTANCES[measure](unicodedata.normalize("NFC", a), unicodedata.normalize("NFC", b))


def expected_matrix(measure, left, right):
    return np.array([[expected(measure, a, b) for b in right] for a in left], float)


def edited(text, rng, alphabet):
    """With a few edits, swaps among them, some of which are edited again."""
    for _ in range(rng.randrange(5)):
        at, new = rng.randrange(len(text) + 1), "".join(rng.choices(alphabet, k=rng.randrange(3)))
        x, y, z, rest = text[at : at + 1], text[at + 1 : at + 2], text[at + 2 : at + 3], text[at + 3 :]
        text = text[:at] + rng.choice([y + new + x + z, z + x, new + y + z, new + x + y + z]) + rest
    return text


def families(count, lengths, seed=0):
    """Texts in small families of near copies, with a NULL, blanks and exact copies."""
    rng, texts = random.Random(seed), [None, "", " ", "a", "a"]
    while len(texts) < count:
        alphabet = rng.choice(ALPHABETS)
        parent = "".join(rng.choices(alphabet, k=rng.choice(lengths)))
        texts += [edited(parent, rng, alphabet) for _ in range(rng.randrange(1, 6))]
    return rng.sample(texts[:count], count)
