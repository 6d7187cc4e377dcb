# The context is a folder with the binary: see the script `build`. Any base with as new a glibc will do, and with the
# dataplane's, a node pulls it once.
ARG BASE=envoyproxy/envoy:v1.40.2
FROM $BASE
COPY server /usr/local/bin/
# A binary that the base cannot run fails the build.
RUN ["server", "--version"]
# A new Docker volume takes its owner from here.
COPY --chown=5995:5995 empty /var/lib/legation
EXPOSE 8300/tcp 8300/udp 8305
USER 5995:5995
ENTRYPOINT ["server"]
CMD ["--help"]
