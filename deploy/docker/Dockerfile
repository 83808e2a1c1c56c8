# One image for client, scheduler and workers. From the repository's root:
#     docker build -f deploy/docker/Dockerfile -t coexpr-dask .
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /source/
COPY coexpr_dask /source/coexpr_dask
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists
RUN pip install --no-cache-dir "/source[s3,cells]" && rm -r /source

# Any user id may run it, so caches go where anyone can write.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 1000
WORKDIR /data
CMD ["coexpr-dask", "--help"]
