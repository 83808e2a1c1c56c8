# A scheduler and two workers on one machine. DATA is a folder with your files, which all containers share:
#     export DATA=$PWD RUN_AS=$(id -u):$(id -g)
#     docker compose -f deploy/docker/compose.yaml run --rm client demo --scheduler tcp://scheduler:8786
#     docker compose -f deploy/docker/compose.yaml down
# A scheduler runs any code sent to it, so only its dashboard is published, and only on loopback.
name: coexpr-dask

x-common: &common
  image: coexpr-dask
  user: ${RUN_AS:?set RUN_AS to your user and group ids}
  volumes:
    - ${DATA:?set DATA to the folder with your files}:/data

services:
  scheduler:
    <<: *common
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    command: dask scheduler
    ports:
      - 127.0.0.1:8787:8787

  worker:
    <<: *common
    pull_policy: never
    command: dask worker tcp://scheduler:8786 --nthreads 2 --memory-limit 2GB
    depends_on: [scheduler]
    deploy:
      replicas: 2

  client:
    <<: *common
    pull_policy: never
    entrypoint: coexpr-dask
    depends_on: [worker]
    profiles: [client]
