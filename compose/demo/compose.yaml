# A server and three hosts on one machine, with a cluster named demo:
#
#   docker compose up --build --detach
#   docker compose exec server quorate status demo
#   docker compose exec server cat /var/lib/quorate/http-token    # for the dashboard, on http://127.0.0.1:8379
#
# Restarting a host's container restarts the etcd in it. See "Containers" in docs/deployment.md.

x-quorate: &quorate
  build:
    context: ../..
    dockerfile: compose/Dockerfile
    args: [ETCD_RELEASE, QUORATE_DOWNLOAD_MIRROR]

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
    # A published port does not reach the container's loopback, and any other address needs a token.
    command:
      - sh
      - -ec
      - |
        [ -s $$QUORATE_HTTP_TOKEN_FILE ] || (umask 077; head -c 24 /dev/urandom | base64 >$$QUORATE_HTTP_TOKEN_FILE)
        exec quorate server
    environment:
      QUORATE_LISTEN: 0.0.0.0:4222
      QUORATE_ADVERTISE: server
      QUORATE_HTTP: 0.0.0.0:8379
      QUORATE_HTTP_TOKEN_FILE: /var/lib/quorate/http-token
    ports: ["127.0.0.1:8379:8379"]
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
