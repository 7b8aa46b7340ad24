# The replicated control plane: three servers, each beside a NATS node that holds a copy of the log.
#
#   docker compose up --build --detach
#   docker compose exec server1 quorate doctor --credentials /var/lib/quorate/operator.json
#
# On one machine this outlasts the loss of a container, and no more: in production, give each number its own machine.
# Credentials name the nodes as n1, n2 and n3. From outside this network, add --nats with the published ports.
# HTTP stays on each container's loopback. To publish it, set QUORATE_HTTP and a token: see docs/http.md.

x-quorate: &quorate
  build:
    context: ../..
    dockerfile: compose/Dockerfile
    args: [ETCD_RELEASE, QUORATE_DOWNLOAD_MIRROR]

# Safe to repeat. The first makes the secret that all share, so they run in turn.
x-setup: &setup
  <<: *quorate
  command:
    - quorate
    - access
    - config
    - --dir=/var/lib/quorate
    - --secret-file=/etc/quorate/secret
    - --nats=tls://n1:4222,tls://n2:4222,tls://n3:4222
    - --out=/var/lib/quorate-nats

x-node: &node
  <<: *quorate
  command: [nats-server, --config, /var/lib/quorate-nats/nats-cluster.conf]
  restart: unless-stopped
  depends_on: &set-up
    setup3:
      condition: service_completed_successfully

# nats-server reads each of these as a piece of configuration, hence the inner quotes.
x-node-environment: &node-environment
  QUORATE_NATS_LISTEN: '"0.0.0.0:4222"'
  QUORATE_NATS_ROUTE_LISTEN: '"0.0.0.0:6222"'
  QUORATE_NATS_ROUTES: '["nats://n1:6222", "nats://n2:6222", "nats://n3:6222"]'
  QUORATE_NATS_STORE: '"/var/lib/quorate"'

x-server: &server
  <<: *quorate
  command: [quorate, server]
  environment:
    QUORATE_CREDENTIALS: /var/lib/quorate/control-plane.json
    QUORATE_SECRET_FILE: /etc/quorate/secret
    QUORATE_REPLICAS: "3"
    # Any of them may store a snapshot, and any be asked for it.
    QUORATE_SNAPSHOT_DIR: /var/lib/quorate-snapshots
  restart: unless-stopped
  depends_on: *set-up

x-snapshots: &snapshots snapshots:/var/lib/quorate-snapshots

services:
  setup1:
    <<: *setup
    volumes: ["server1:/var/lib/quorate", "config1:/var/lib/quorate-nats", "secret:/etc/quorate"]
  n1:
    <<: *node
    environment:
      <<: *node-environment
      QUORATE_NATS_NAME: n1
    volumes: ["store1:/var/lib/quorate", "config1:/var/lib/quorate-nats:ro"]
    ports: ["127.0.0.1:4231:4222"]
  server1:
    <<: *server
    volumes:
      ["server1:/var/lib/quorate", "config1:/var/lib/quorate-nats", "secret:/etc/quorate:ro", *snapshots]

  setup2:
    <<: *setup
    volumes: ["server2:/var/lib/quorate", "config2:/var/lib/quorate-nats", "secret:/etc/quorate"]
    depends_on:
      setup1:
        condition: service_completed_successfully
  n2:
    <<: *node
    environment:
      <<: *node-environment
      QUORATE_NATS_NAME: n2
    volumes: ["store2:/var/lib/quorate", "config2:/var/lib/quorate-nats:ro"]
    ports: ["127.0.0.1:4232:4222"]
  server2:
    <<: *server
    volumes:
      ["server2:/var/lib/quorate", "config2:/var/lib/quorate-nats", "secret:/etc/quorate:ro", *snapshots]

  setup3:
    <<: *setup
    volumes: ["server3:/var/lib/quorate", "config3:/var/lib/quorate-nats", "secret:/etc/quorate"]
    depends_on:
      setup2:
        condition: service_completed_successfully
  n3:
    <<: *node
    environment:
      <<: *node-environment
      QUORATE_NATS_NAME: n3
    volumes: ["store3:/var/lib/quorate", "config3:/var/lib/quorate-nats:ro"]
    ports: ["127.0.0.1:4233:4222"]
  server3:
    <<: *server
    volumes:
      ["server3:/var/lib/quorate", "config3:/var/lib/quorate-nats", "secret:/etc/quorate:ro", *snapshots]

volumes:
  secret:
  snapshots:
  server1:
  config1:
  store1:
  server2:
  config2:
  store2:
  server3:
  config3:
  store3:
