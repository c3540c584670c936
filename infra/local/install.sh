#!/usr/bin/env bash
# Installs real Kafka, MinIO, Triton and a Kubernetes control plane into .stack/tools, with no Docker.
# Needs Linux on x86-64, micromamba, Java 17, Maven and Python 3.11 with a shared libpython.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
tools=$here/../../.stack/tools
mkdir -p "$tools"
cd "$tools"

"$here/require.sh" micromamba java mvn python3.11 openssl

if [ ! -e conda.done ]; then
  rm -rf conda
  micromamba create --quiet --yes --prefix ./conda --channel conda-forge \
    minio-server kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm=4 etcd buf
  touch conda.done
fi

if [ ! -e kafka.done ]; then
  mvn --quiet --batch-mode --file "$here/kafka/pom.xml" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$PWD/kafka"
  touch kafka.done
fi

# NVIDIA's pytriton wheel holds a real Triton server, with only the Python backend. That backend
# returns empty outputs under NumPy 2, so it gets an environment of its own.
if [ ! -e triton.done ]; then
  rm -rf triton
  python3.11 -m venv triton
  triton/bin/pip install --quiet numpy==1.26.4 onnxruntime==1.32.0
  triton/bin/pip install --quiet --no-deps nvidia-pytriton==0.7.0
  server=triton/lib/python3.11/site-packages/pytriton/tritonserver
  cp "$server/python_backend_stubs/3.11/triton_python_backend_stub" "$server/backends/python/"
  touch triton.done
fi
