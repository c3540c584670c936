"""The messages of earlier releases, which `make protos` generates."""
