# One image for client, scheduler and workers. From the repository's root:
#     docker build -f deploy/docker/Dockerfile -t coexpr-dask .
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /source/
COPY coexpr_dask /source/coexpr_dask
RUN pip install --no-cache-dir "/source[s3,h5ad]" && rm -r /source

# Any user id may run it, so caches go where anyone can write.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 1000
WORKDIR /data
CMD ["coexpr-dask", "--help"]
