"""Names, addresses and titles, and lists of them with typing errors."""

import importlib
import random
from functools import cache

from benchmarks import data

_LOCALES = ("en_US", "en_GB", "en_IE", "de_DE", "fr_FR", "es_ES", "it_IT", "nl_NL", "sv_SE", "pl_PL", "pt_BR")


def _listed(provider, attribute, locales=_LOCALES):
    """Faker's lists of real names, which are far quicker to combine here than through its generators."""
    modules = (importlib.import_module(f"faker.providers.{provider}.{locale}") for locale in locales)
    return [sorted(getattr(module.Provider, attribute)) for module in modules]


def _names(count, rng):
    countries = list(zip(_listed("person", "first_names"), _listed("person", "last_names"), strict=True))
    return [f"{rng.choice(first)} {rng.choice(last)}" for first, last in rng.choices(countries, k=count)]


def _addresses(count, rng):
    (words,), (kinds,) = _listed("person", "last_names", ["en_US"]), _listed("address", "street_suffixes", ["en_US"])
    (endings,) = _listed("address", "city_suffixes", ["en_US"])
    towns = [f"{rng.choice(words)}{rng.choice(endings)} {rng.randrange(10_000, 99_999)}" for _ in range(500)]
    return [
        f"{rng.randrange(1, 999)} {rng.choice(words)} {rng.choice(kinds)}, {rng.choice(towns)}" for _ in range(count)
    ]


def _titles(count, rng):
    return [" ".join(each.split()[: rng.randrange(5, 14)]) for each in rng.sample(data.text(100_000), count)]


def _mistyped(text, rng):
    for _ in range(rng.randrange(1, 3 + len(text) // 20)):
        at, letter = rng.randrange(len(text)), rng.choice("abcdefghijklmnopqrstuvwxyz")
        two = text[at : at + 2]
        text = text[:at] + rng.choice([two[1:], letter + two, letter + two[1:], two[::-1]]) + text[at + 2 :]
    return text


@cache
def lists(kind, left_count, right_count):
    """Two lists. Half of the left texts are right ones with typing errors, and the others are unrelated."""
    rng = random.Random(0)
    texts = {"names": _names, "addresses": _addresses, "titles": _titles}[kind](right_count + left_count // 2, rng)
    right = texts[:right_count]
    left = texts[right_count:] + [_mistyped(each, rng) for each in rng.choices(right, k=left_count - left_count // 2)]
    rng.shuffle(left)
    return left, right


def with_duplicates(kind, count):
    """One list, a tenth of which repeats other entries with typing errors."""
    left, right = lists(kind, count // 5, count - count // 5)
    return left + right
