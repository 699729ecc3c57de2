# docker build -f docker/Dockerfile -t catfit .
# BASE_IMAGE must be a Debian image whose python3 is Python 3.14 with the venv module.
ARG BASE_IMAGE=docker.io/library/python:3.14-slim

FROM ${BASE_IMAGE} AS build
ARG UV_VERSION=0.14.1
ENV UV_PROJECT_ENVIRONMENT=/opt/catfit UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
WORKDIR /source
COPY pyproject.toml uv.lock ./
# Behind a proxy with a private CA, add --secret id=certificates,src=BUNDLE.pem
RUN --mount=type=secret,id=certificates \
    if [ -s /run/secrets/certificates ]; then \
        export PIP_CERT=/run/secrets/certificates SSL_CERT_FILE=/run/secrets/certificates; \
    fi \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --quiet --no-cache-dir "uv==${UV_VERSION}" \
    && /opt/uv/bin/uv sync --locked --no-dev --extra postgres --no-install-project
COPY . .
RUN --mount=type=secret,id=certificates \
    if [ -s /run/secrets/certificates ]; then export SSL_CERT_FILE=/run/secrets/certificates; fi \
    && /opt/uv/bin/uv sync --locked --no-dev --extra postgres --no-editable

FROM ${BASE_IMAGE}
COPY --from=build /opt/catfit /opt/catfit
COPY --chmod=755 docker/catfit-node /usr/local/bin/
# Without ray_bootstrap_config.yaml, Ray's head sends requests to cloud metadata endpoints.
# The symbolic links are for login shells, such as KubeRay's, which reset PATH.
RUN useradd --uid 10001 --user-group --home-dir /home/catfit --no-create-home catfit \
    && install -d -o catfit -g catfit /home/catfit /work /work/runs /work/artifacts \
    && echo '{}' > /home/catfit/ray_bootstrap_config.yaml \
    && ln -s /opt/catfit/bin/catfit /opt/catfit/bin/ray /usr/local/bin/
ENV PATH=/opt/catfit/bin:$PATH \
    HOME=/home/catfit \
    XDG_CACHE_HOME=/tmp/cache \
    MPLCONFIGDIR=/tmp/cache/matplotlib \
    OPENBLAS_NUM_THREADS=1 \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=none \
    RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 \
    RAY_worker_niceness=0 \
    RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI=""
USER 10001:10001
WORKDIR /work
ENTRYPOINT ["catfit"]
CMD ["fit"]
