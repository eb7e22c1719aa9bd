# Debian 12's Orthanc, which is the one that the node is tested with.
FROM debian:bookworm-slim
# Debian's archive keeps only the current build of a package, so a pin would break at each security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends orthanc orthanc-dicomweb \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10002 -g 10002 -m 0700 /storage
# Without it, each object waits for a delayed acknowledgement.
ENV TCP_NODELAY=1
USER 10002:10002
VOLUME ["/storage"]
EXPOSE 4242 8042
CMD ["/usr/sbin/Orthanc", "/orthanc.json"]
