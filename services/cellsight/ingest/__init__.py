"""Pictures to capture-site crops; count files and reads to one canonical matrix."""
