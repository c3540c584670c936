"""Creates HDF5 files that fail cleanly on a full disk."""

import os
from pathlib import Path

import h5py


def create_hdf5(path: Path) -> h5py.File:
    """As ``h5py.File(path, "w")``, but without HDF5's write buffers.

    With them, values reach the disk only when their dataset is closed. h5py can't raise an error
    there, and crashes the process instead.
    """
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    metadata_entries, chunk_slots, _, preemption = access.get_cache()
    access.set_cache(metadata_entries, chunk_slots, 0, preemption)
    access.set_sieve_buf_size(0)
    # The time of writing would give the same content another digest.
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    return h5py.File(h5py.h5f.create(os.fsencode(path), h5py.h5f.ACC_TRUNC, creation, access))
