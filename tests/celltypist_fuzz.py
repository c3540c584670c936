"""Converts harmful and damaged pickles under a memory cap: `python -m tests.celltypist_fuzz PKL FOLDER`.

It is a process of its own, since the faults that it looks for would end the tests' process. Anything
but a model or an `InputError` ends it with an error.
"""

import json
import os
import pickle
import pickletools
import random
import resource
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

from cellsight.core.errors import InputError
from cellsight.models.annotator.celltypist.convert import convert

MORE_BYTES = 300_000_000
N_DAMAGED = int(os.environ.get("CELLSIGHT_FUZZ_FILES", 400))
SCALER = b"\x8c\x1bsklearn.preprocessing._data\x94\x8c\x0eStandardScaler\x94"


class Saved(SimpleNamespace):
    """Pickles as a scaler with any attributes, which saves importing scikit-learn."""


def as_model(**attributes):
    classifier = Saved(**{"classes_": ["a", "b"], "features": ["g"]} | attributes)
    content = pickle.dumps({"Model": classifier, "Scaler_": Saved()}, 3)
    return content.replace(b"__main__\nSaved", b"sklearn.preprocessing._data\nStandardScaler")


def built_to_harm():
    """Each of these has about a megabyte or less."""
    doubled = ["x"]
    for _ in range(40):
        doubled = [doubled, doubled]
    long_tuple = b"(" + b"N" * 100_000 + b"t\x94"
    return {
        "nested tuples as a key": b"\x80\x04})" + b"\x85" * 1_000_000 + b"Ns.",
        "a key that doubles": b"\x80\x04})" + b"q\x00h\x00\x86" * 60 + b"Ns.",
        "nested tuples in a set": b"\x80\x04\x8f()" + b"\x85" * 300_000 + b"\x90.",
        "shared arguments": b"\x80\x04"
        + SCALER
        + b"\x93\x94"
        + long_tuple
        + b"h\x02h\x03R" * 50_000
        + b".",
        "one class many times": b"\x80\x04" + SCALER + b"h\x00h\x01\x93" * 200_000 + b".",
        "a list that doubles": as_model(classes_=doubled),
        "one long name many times": as_model(features=["g" * 500_000] * 100_000),
        "a length that is not there": b"\x80\x04\x8e" + (1 << 40).to_bytes(8, "little") + b".",
    }


def damaged(whole, rng):
    """Most bytes of a model are its weights, so the changes are made where its opcodes start."""
    starts = [start for _, _, start in pickletools.genops(whole)]
    opcodes = [opcode.code.encode("latin-1") for opcode in pickletools.opcodes]
    for _ in range(N_DAMAGED):
        first, second = rng.choices(range(len(starts) - 1), k=2)
        start, end = starts[first], starts[first + 1]
        another = whole[starts[second] : starts[second + 1]]
        place = rng.randrange(start, end)
        yield rng.choice(
            [
                whole[:start] + whole[end:],
                whole[:start] + another + whole[end:],
                whole[:start] + rng.choice(opcodes) * rng.choice([1, 2, 1000]) + whole[start:],
                whole[:place] + rng.randbytes(1) + whole[place + 1 :],
            ]
        )


def outcomes_of(contents, folder):
    outcomes = {"converted": 0, "refused": 0}
    for content in contents:
        (folder / "model.pkl").write_bytes(content)
        try:
            convert(folder / "model.pkl", folder / "bundle")
        except InputError:
            outcomes["refused"] += 1
        else:
            outcomes["converted"] += 1
            shutil.rmtree(folder / "bundle")
    return outcomes


def cap_memory():
    n_pages = int(Path("/proc/self/statm").read_text().split()[0])
    cap = n_pages * resource.getpagesize() + MORE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


if __name__ == "__main__":
    whole, folder = Path(sys.argv[1]).read_bytes(), Path(sys.argv[2])
    # The first conversion loads the libraries and the index of genes.
    outcomes_of([whole], folder)
    cap_memory()
    found = {
        "built to harm": outcomes_of(built_to_harm().values(), folder),
        "damaged": outcomes_of(damaged(whole, random.Random(0)), folder),
    }
    print(json.dumps(found))
