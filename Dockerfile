# The server and its workers. compose.yaml runs them with PostgreSQL; alone, it uses SQLite in /data.
FROM python:3.11-slim-bookworm

# tini reaps the processes that a target or evaluator leaves behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git openssh-client tini \
    && rm -rf /var/lib/apt/lists/*

# As in `--build-arg EXTRAS=parquet,telemetry`.
ARG EXTRAS=""
RUN --mount=type=bind,target=/src \
    pip install --no-cache-dir --constraint /src/constraints.txt "/src${EXTRAS:+[$EXTRAS]}"

RUN useradd --uid 10001 --user-group --create-home --home-dir /data steelyard \
    && chmod 700 /data
USER 10001:10001
WORKDIR /data
ENV STEELYARD_HOME=/data/.steelyard
VOLUME /data
EXPOSE 8420

# http.client, since urllib would ask HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s \
    CMD ["python", "-I", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8420); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]

ENTRYPOINT ["tini", "--"]
CMD ["steelyard", "serve", "--host", "0.0.0.0"]
