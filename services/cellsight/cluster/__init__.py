"""Cluster mode: runs in a bucket, tasks over Kafka, and the workers that do them."""
