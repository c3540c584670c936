# Two targets: `runtime` for every service, and `training` for Jobs.
# BASE is any Debian 12 image. Pin it by digest for a reproducible build.
ARG BASE=debian:12-slim

FROM ${BASE} AS with-python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*
# The root file system may be read-only, so every cache goes to /tmp.
ENV PATH=/opt/cellsight/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib \
    ORT_DISABLE_TELEMETRY=1 AWS_EC2_METADATA_DISABLED=true PYTHONUNBUFFERED=1
WORKDIR /tmp
ENTRYPOINT ["cellsight"]

FROM with-python AS build-runtime
ARG PIP_CERT=/etc/ssl/certs/ca-certificates.crt
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
COPY . /source
RUN python3 -m venv /opt/cellsight \
    && pip install --no-cache-dir --constraint /source/requirements.txt "/source[cluster]"

FROM with-python AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends 'kallisto=0.48.*' \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-runtime /opt/cellsight /opt/cellsight
USER 10001:10001

FROM build-runtime AS build-training
ARG PIP_CERT=/etc/ssl/certs/ca-certificates.crt
RUN pip install --no-cache-dir --constraint /source/requirements.txt "/source[cluster,train]"

# PyTorch's wheels bring the CUDA libraries, and NVIDIA's container runtime mounts the driver.
FROM with-python AS training
COPY --from=build-training /opt/cellsight /opt/cellsight
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility USER=cellsight HF_HUB_DISABLE_TELEMETRY=1 \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
