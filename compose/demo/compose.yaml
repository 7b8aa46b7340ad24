# A server and three hosts on one machine, with a cluster named demo:
#
#   docker compose up --build --detach
#   docker compose exec server quorate status demo
#
# Restarting a host's container restarts the etcd in it. See "Containers" in docs/deployment.md.

x-quorate: &quorate
  build:
    context: ../..
    dockerfile: compose/Dockerfile

x-host: &host
  <<: *quorate
  restart: unless-stopped
  # etcd gets 10 s, after leadership has been handed over.
  stop_grace_period: 30s
  depends_on:
    setup:
      condition: service_completed_successfully

services:
  server:
    <<: *quorate
    command: [quorate, server]
    environment:
      QUORATE_LISTEN: 0.0.0.0:4222
      QUORATE_ADVERTISE: server
    volumes: ["server:/var/lib/quorate"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, quorate, hosts]
      interval: 5s
      retries: 12

  # Safe to repeat: a cluster that exists is left as it is, since its members may have been changed.
  # The hosts share one volume of credentials, which only a demo should do.
  setup:
    <<: *quorate
    command:
      - sh
      - -ec
      - |
        for host in a b c; do quorate access grant $$host --role host --out /etc/quorate/$$host.json; done
        quorate status demo >/dev/null 2>&1 || quorate form demo --hosts a,b,c --await-hosts --no-wait
    environment:
      QUORATE_CREDENTIALS: /var/lib/quorate/operator.json
    volumes: ["server:/var/lib/quorate:ro", "credentials:/etc/quorate"]
    depends_on:
      server:
        condition: service_healthy

  # A container's name stays when its address changes.
  a:
    <<: *host
    command: [quorate, agent, --address, a, --credentials, /etc/quorate/a.json]
    volumes: ["a:/var/lib/quorate", "credentials:/etc/quorate:ro"]
  b:
    <<: *host
    command: [quorate, agent, --address, b, --credentials, /etc/quorate/b.json]
    volumes: ["b:/var/lib/quorate", "credentials:/etc/quorate:ro"]
  c:
    <<: *host
    command: [quorate, agent, --address, c, --credentials, /etc/quorate/c.json]
    volumes: ["c:/var/lib/quorate", "credentials:/etc/quorate:ro"]

volumes:
  server:
  credentials:
  a:
  b:
  c:
