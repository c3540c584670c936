"""Whole studies: whether their statistics hold, and what a run costs: `make bench-study`."""

from benchmarks.common import run_parts
from benchmarks.study_artefacts import ambient, depth, mix, uneven_ambient
from benchmarks.study_designs import batch, power
from benchmarks.study_peers import donors, hearts, shares
from benchmarks.study_populations import populations
from benchmarks.study_runs import interferon, null
from benchmarks.study_speed import peer, sizes, speed

if __name__ == "__main__":
    run_parts(
        *(depth, ambient, uneven_ambient, mix, power, batch),
        *(shares, donors, hearts, populations, null, interferon),
        *(speed, peer, sizes),
    )
