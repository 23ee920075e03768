# sightcheck on a CPU, for a device or a collector. docs/guides/containers.md has the commands.
FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/sightcheck uv sync --locked --no-cache --no-dev --no-editable --extra postgres

FROM python:3.12-slim AS base
COPY --from=build /opt/sightcheck /opt/sightcheck
ENV PATH=/opt/sightcheck/bin:$PATH \
    STATE_DIRECTORY=/var/lib/sightcheck \
    NUMBA_CACHE_DIR=/var/lib/sightcheck/kernels
RUN useradd --uid 10001 --create-home --home-dir /var/lib/sightcheck sightcheck

# What compose.yaml runs first. A new volume takes the owner of the folder that it is mounted on.
FROM base AS setup
RUN apt-get update \
    && apt-get install -y --no-install-recommends mosquitto openssl \
    && rm -r /var/lib/apt/lists \
    && install -d -o sightcheck /setup/private /setup/broker /setup/database /setup/collector /setup/camera
COPY scripts/make_credentials.py scripts/prepare_compose.py /opt/scripts/
USER 10001
ENTRYPOINT ["python", "/opt/scripts/prepare_compose.py"]

FROM base
USER 10001
VOLUME /var/lib/sightcheck
ENTRYPOINT ["sightcheck"]
