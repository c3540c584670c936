"""Parts the droplets of a lane of pooled samples, by their tags or by another tool's calls."""
