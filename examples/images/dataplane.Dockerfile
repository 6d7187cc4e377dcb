# The context is a folder with the binary: see the script `build`. The base must have Envoy on its PATH.
ARG BASE=envoyproxy/envoy:v1.40.2
FROM $BASE
USER 0
# For `dataplane redirect-traffic`.
RUN command -v nft && command -v ip || { \
      apt-get update && apt-get install --yes --no-install-recommends iproute2 nftables && rm -r /var/lib/apt/lists; }
COPY dataplane /usr/local/bin/
# A binary that the base cannot run fails the build.
RUN dataplane --version && envoy --version
# A new Docker volume takes its owner from here.
COPY --chown=5995:5995 empty /var/lib/legation
USER 5995:5995
ENTRYPOINT ["dataplane"]
CMD ["--help"]
