# The node with Orthanc as its PACS:  ORTHANC_PASSWORD=... docker compose up --build
# Every port is published on loopback only.
name: sparsepet

x-hardened: &hardened
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  node:
    <<: *hardened
    build:
      context: ..
      dockerfile: deployment/Dockerfile
    stop_grace_period: 90s # Longer than drain_s.
    ports:
      - "127.0.0.1:11180:11180"
    volumes:
      - node:/node
      - cache:/cache
      - ./compose-node.toml:/node/node.toml:ro

  orthanc:
    <<: *hardened
    build: orthanc
    environment:
      ORTHANC_PASSWORD: ${ORTHANC_PASSWORD:?Choose a password for the user admin of Orthanc}
    ports:
      - "127.0.0.1:4242:4242"
      - "127.0.0.1:8042:8042"
    volumes:
      - orthanc:/storage
      - ./orthanc/orthanc.json:/orthanc.json:ro

volumes:
  node:
  cache:
  orthanc:
