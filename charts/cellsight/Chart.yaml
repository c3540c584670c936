apiVersion: v2
name: cellsight
description: Doublet calls from chip pictures and cell types from counts, as services over Kafka, S3 and Triton.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.31.0-0"
