"""Inputs: seeded synthetic tables, and real text and embeddings."""

import ast
import re
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa


def normal(count, width, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal((count, width), dtype)


def blobs(count, width, dtype=np.float64, seed=0, centres=40):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, centres, count)
    return (rng.normal(size=(centres, width))[labels] * 2 + rng.normal(size=(count, width))).astype(dtype), labels


def bits(count, width, seed=0):
    rng = np.random.default_rng(seed)
    flags = rng.random((count, width), np.float32) < rng.uniform(0.05, 0.3, (count, 1))
    flags[np.arange(count), rng.integers(0, width, count)] = True  # libraries disagree about rows with no flag
    return flags


def places(count, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([np.degrees(np.arcsin(rng.uniform(-1, 1, count))), rng.uniform(-180, 180, count)])


def for_measure(measure, count, width, dtype=np.float64, seed=0):
    """Rows inside the measure's domain."""
    if measure.family == "geographic":
        return places(count, seed).astype(dtype)
    if measure.family == "binary":
        return bits(count, width, seed)
    rows = normal(count, width, dtype, seed)
    if measure.family in ("position", "set"):
        return np.rint(rows * (1 if measure.family == "position" else 20)).astype(np.int32)
    return abs(rows) if measure.domain.low == 0 else rows


def vectors(rows):
    return pa.FixedSizeListArray.from_arrays(pa.array(rows.ravel()), rows.shape[1])


def mixed(count, width, gaps=0.0, seed=0):
    """Half numbers, the rest labels and flags, with a share of `gaps` missing."""
    rng = np.random.default_rng(seed)
    columns = {}
    for i in range(width):
        values = [
            lambda: rng.normal(size=count),
            lambda: rng.choice(["red", "green", "blue", "grey", "pink", "teal"], count),
            lambda: rng.integers(0, 1000, count),
            lambda: rng.random(count) < 0.4,
        ][i % 4]()
        columns[f"c{i}"] = pa.array(values, mask=rng.random(count) < gaps)
    return pa.table(columns)


@cache
def sentences(count):
    """Distinct sentences from the docstrings of the standard library and the installed packages."""
    found = {}
    for folder in (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")):
        for path in sorted(Path(folder).rglob("*.py")):
            try:
                tree = ast.parse(path.read_bytes())
            except (SyntaxError, ValueError):
                continue
            for node in ast.walk(tree):
                if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Module):
                    for sentence in re.split(r"(?<=\.) ", " ".join((ast.get_docstring(node) or "").split())):
                        if 40 < len(sentence) < 200:
                            found[sentence] = None
            if len(found) >= count:
                return list(found)[:count]
    raise RuntimeError(f"only {len(found)} sentences are installed")


def _stored(name, make):
    path = Path(tempfile.gettempdir()) / f"proxsql-benchmark-{name}.npy"
    if not path.exists():
        np.save(path, make())
    return np.load(path)


def text(count):
    return _stored(f"text-{count}", lambda: np.array(sentences(count))).tolist()


def embeddings(count):
    """The sentences through all-MiniLM-L6-v2, shuffled."""

    def embed():
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        model = "Xenova/all-MiniLM-L6-v2"
        encoder = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()
        session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"))
        encoded = (np.trim_zeros(np.array(encoder.encode(each).ids)) for each in text(100_000)[:count])
        ordered, parts = sorted(encoded, key=len), []
        for first in range(0, count, 128):
            batch = ordered[first : first + 128]
            tokens = np.array([np.pad(ids, (0, len(batch[-1]) - len(ids))) for ids in batch])
            mask = (tokens > 0).astype(np.int64)
            hidden = session.run(None, {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * mask})[0]
            parts.append(np.einsum("ijk,ij->ik", hidden, mask.astype(np.float32)))
        rows = np.random.default_rng(0).permutation(np.concatenate(parts))
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    return _stored(f"minilm-{count}", embed)
