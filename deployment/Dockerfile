# Build from the repository's root:  docker build -f deployment/Dockerfile -t sparsepet-clinical .
# For an NVIDIA GPU, add:            --build-arg TORCH_INDEX=https://pypi.org/simple
FROM python:3.11-slim-bookworm AS build
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN python -m venv /opt/sparsepet \
    && /opt/sparsepet/bin/pip install --no-cache-dir --index-url "$TORCH_INDEX" torch==2.13.0
COPY . /source
RUN /opt/sparsepet/bin/pip install --no-cache-dir "/source[dask]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin sparsepet \
    && install -d -o sparsepet -g sparsepet -m 0700 /node /cache /shared /cluster-tls
COPY --from=build /opt/sparsepet /opt/sparsepet
# numba and matplotlib keep caches, and the installation is read-only.
ENV PATH=/opt/sparsepet/bin:$PATH HOME=/cache NUMBA_CACHE_DIR=/cache/numba MPLCONFIGDIR=/cache/matplotlib
USER 10001:10001
VOLUME ["/node", "/cache"]
EXPOSE 11112 11180
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "from urllib import request as r; r.build_opener(r.ProxyHandler({})).open(open('/node/page.url').read() + 'healthz', timeout=10)"]
ENTRYPOINT ["sparsepet-clinical"]
CMD ["serve", "/node"]
