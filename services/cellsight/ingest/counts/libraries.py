"""The former name of `cellsight.ingest.counts.rows`."""

from cellsight.ingest.counts.rows import is_kept_row as is_library

__all__ = ["is_library"]
