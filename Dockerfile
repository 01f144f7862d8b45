# One image for the Flyte tasks, the ranking service and the MLflow server.
# torch's Linux wheels bring their own CUDA libraries, so a GPU node needs only NVIDIA's driver.
FROM python:3.11.13-slim-bookworm AS base
ENV PATH=/opt/uvr/bin:$PATH

FROM base AS dependencies
# `cluster,collections` adds the text encoder's library.
ARG EXTRAS=cluster
WORKDIR /src
COPY pyproject.toml constraints.txt LICENSE ./
# Without its source, the project installs as an empty package that brings its dependencies.
RUN python -m venv /opt/uvr \
    && touch README.md \
    && /opt/uvr/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]" \
    && /opt/uvr/bin/pip uninstall --yes uvr

FROM dependencies AS wheel
COPY . .
RUN pip wheel --no-cache-dir --no-deps --no-build-isolation --wheel-dir /wheel .

FROM base
# The dependencies are a layer of their own, so that a change to the code pushes and pulls none of them.
COPY --from=dependencies /opt/uvr /opt/uvr
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --no-deps --no-index /wheel/uvr-*.whl \
    && pip check \
    && useradd --create-home --uid 10001 --user-group uvr
ENV PYTHONUNBUFFERED=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /home/uvr
# No ENTRYPOINT: Flyte passes its whole command as the container's arguments.
CMD ["uvr", "--help"]
