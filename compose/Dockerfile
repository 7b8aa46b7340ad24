# From the repository's root: docker build -f compose/Dockerfile -t quorate .
ARG SUITE=trixie

FROM node:24-${SUITE}-slim AS build
WORKDIR /source
COPY . .
RUN npm pack && npm install --global --prefix /opt/quorate ./quorate-*.tgz
# Debian's etcd and nats-server lack fixes, so the image has the makers' releases, as the installer would fetch them.
ARG ETCD_RELEASE
ARG QUORATE_DOWNLOAD_MIRROR
RUN etcd=$(/opt/quorate/bin/quorate programs fetch etcd ${ETCD_RELEASE:+--release "$ETCD_RELEASE"}) \
  && nats=$(/opt/quorate/bin/quorate programs fetch nats-server) \
  && cp "$etcd"* "$nats" /opt/quorate/bin

FROM node:24-${SUITE}-slim
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates tini \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/quorate /usr/local
# A new named volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --user-group --create-home quorate \
  && install -d -o quorate -g quorate -m 700 /var/lib/quorate /var/lib/quorate-nats /var/lib/quorate-snapshots /etc/quorate
USER 10001:10001
ENV QUORATE_DIR=/var/lib/quorate
# No process outlives its container, so the agent stops etcd cleanly before it ends.
ENV QUORATE_STOP_MEMBERS=true
# etcd and nats-server run detached, and an init reaps whatever they leave.
ENTRYPOINT ["tini", "--"]
CMD ["quorate", "--help"]
