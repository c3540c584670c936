"""From a lane to its samples: `make bench-lanes`."""

from benchmarks import empty_droplets, lanes_doublets, lanes_tags
from benchmarks.common import run_parts

if __name__ == "__main__":
    run_parts(
        lanes_tags.hashing,
        lanes_tags.tags_and_rna,
        lanes_tags.tag_speed,
        *empty_droplets.PARTS,
        lanes_doublets.small_lanes,
    )
