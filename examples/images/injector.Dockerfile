# The context is a folder with the binary: see the script `build`. Any base with as new a glibc will do, and with the
# dataplane's, a node pulls it once.
ARG BASE=envoyproxy/envoy:v1.40.2
FROM $BASE
COPY injector /usr/local/bin/
# A binary that the base cannot run fails the build.
RUN ["injector", "--version"]
USER 5995:5995
ENTRYPOINT ["injector"]
CMD ["--help"]
