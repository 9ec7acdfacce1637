# The runner, the gatekeeper and the workspace, on this machine's loopback. See docs/docker.md.
x-service: &service
  build: .
  init: true
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    OLOPROOF_SERVICE_TOKEN: ${OLOPROOF_SERVICE_TOKEN:?set it to a long random text}
  healthcheck:
    test: [CMD, python, -c, "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8080/healthz')"]
    interval: 10s
    timeout: 5s
    start_period: 30s

# Each service has a tag of its own, since parallel builds of one tag can fail.
services:
  runner:
    <<: *service
    image: ${OLOPROOF_IMAGE:-oloproof-runner}
    command: [serve, runner, --host, 0.0.0.0, --port, "8080", --data, /data, "--allow-env=*"]
    # The keys that suites may use. The container gets no other variable of this machine's.
    env_file: [{path: runner.env, required: false}]
    ports: ["127.0.0.1:8081:8080"]
    # /tmp holds each running suite's cases, which need not fit in memory.
    volumes: ["data:/data", /tmp]
    extra_hosts: ["host.docker.internal:host-gateway"]
  gatekeeper:
    <<: *service
    image: ${OLOPROOF_IMAGE:-oloproof-gatekeeper}
    command: [serve, gatekeeper, --host, 0.0.0.0, --port, "8080"]
    ports: ["127.0.0.1:8082:8080"]
  workspace:
    <<: *service
    image: ${OLOPROOF_IMAGE:-oloproof-workspace}
    command: [serve, workspace, --host, 0.0.0.0, --port, "8080", --data, /data]
    ports: ["127.0.0.1:8083:8080"]
    environment:
      OLOPROOF_WORKSPACE_ADMIN_TOKEN: ${OLOPROOF_WORKSPACE_ADMIN_TOKEN:?set it to a long random text}
      OLOPROOF_WORKSPACE_ALLOWED_URLS: ${OLOPROOF_WORKSPACE_ALLOWED_URLS:-}
      OLOPROOF_WORKSPACE_KEY_FILE: /keys/workspace.key
    volumes: ["workspace:/data", "keys:/keys", /tmp]
    extra_hosts: ["host.docker.internal:host-gateway"]

volumes:
  data:
  keys:
  workspace:
