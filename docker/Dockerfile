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

FROM with-python AS libraries
ARG PIP_CERT=/etc/ssl/certs/ca-certificates.crt
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
# The libraries come first, with an empty package, so that a change of the code doesn't install them again.
COPY pyproject.toml requirements.txt /source/
RUN mkdir -p /source/services/cellsight \
    && echo 'VERSION = "0"' > /source/services/cellsight/version.py \
    && touch /source/README.md /source/services/cellsight/__init__.py \
    && python3 -m venv /opt/cellsight \
    && pip install --no-cache-dir --constraint /source/requirements.txt "/source[cluster]"

FROM libraries AS wheel
ARG PIP_CERT=/etc/ssl/certs/ca-certificates.crt
COPY . /checkout
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /checkout

FROM libraries AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends 'kallisto=0.48.*' \
    && rm -rf /var/lib/apt/lists/*
COPY --from=wheel /wheels /wheels
RUN pip install --no-index --no-deps /wheels/*.whl
USER 10001:10001

# PyTorch's wheels bring the CUDA libraries, and NVIDIA's container runtime mounts the driver.
FROM libraries AS training
ARG PIP_CERT=/etc/ssl/certs/ca-certificates.crt
RUN pip install --no-cache-dir --constraint /source/requirements.txt "/source[cluster,train]"
COPY --from=wheel /wheels /wheels
RUN pip install --no-index --no-deps /wheels/*.whl
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility USER=cellsight HF_HUB_DISABLE_TELEMETRY=1 \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
