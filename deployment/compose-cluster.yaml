# The node with a Dask cluster:  docker compose --file compose-cluster.yaml up --build
# Edit compose-cluster.toml first. The only published port is the node's, which demands TLS and a certificate.
name: sparsepet-cluster

x-service: &service
  build:
    context: ..
    dockerfile: deployment/Dockerfile
  restart: unless-stopped # A Dask worker ends when it loses its scheduler.
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: { core: 0 } # A core dump would hold patients' data.
  networks: [cluster]
  depends_on:
    certificate: { condition: service_completed_successfully }

services:
  # Makes the cluster's own certificate, and renews it at a start within 60 days of its end.
  certificate:
    <<: *service
    restart: "no"
    depends_on: {}
    healthcheck: { disable: true }
    working_dir: /cluster-tls
    entrypoint: [sh, -c]
    command:
      - >-
        openssl x509 -in cluster.pem -noout -checkend 5184000 2>/dev/null ||
        openssl req -x509 -newkey rsa:3072 -nodes -days 825 -subj /CN=sparsepet-cluster
        -keyout cluster.key -out cluster.pem
    volumes:
      - cluster-tls:/cluster-tls

  scheduler:
    <<: *service
    healthcheck: { disable: true }
    entrypoint: [dask]
    command: >-
      scheduler --host scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /cluster-tls/cluster.pem --tls-cert /cluster-tls/cluster.pem --tls-key /cluster-tls/cluster.key
    volumes:
      - cluster-tls:/cluster-tls:ro

  # For a GPU, build with the Dockerfile's TORCH_INDEX, give the service one device, and add GPU=1 to its resources.
  worker:
    <<: *service
    deploy: { replicas: 2 }
    healthcheck: { disable: true }
    entrypoint: [dask]
    command: >-
      worker tls://scheduler:8786 --no-nanny --nthreads 1 --resources MEMORY=12e9
      --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /cluster-tls/cluster.pem --tls-cert /cluster-tls/cluster.pem --tls-key /cluster-tls/cluster.key
    volumes:
      - cluster-tls:/cluster-tls:ro
      - shared:/shared
      - cache:/cache

  node:
    <<: *service
    stop_grace_period: 90s # Longer than drain_s.
    networks: [default, cluster]
    ports:
      - "2762:2762"
    volumes:
      - node:/node
      - cluster-tls:/cluster-tls:ro
      - shared:/shared
      - cache:/cache
      - ./compose-cluster.toml:/node/node.toml:ro
      - ./tls:/node/tls:ro

networks:
  cluster:
    internal: true

volumes:
  node:
  shared:
  cache:
  cluster-tls:
