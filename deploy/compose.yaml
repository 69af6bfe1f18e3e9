# A coordinator and one worker. Before the first start:
#   install -d -m 700 -o 10001 -g 10001 credentials
#   perfsect setup --credentials credentials --host coordinator --host THIS-HOST
name: perfsect

services:
  coordinator:
    build: {context: .., dockerfile: deploy/Dockerfile, target: coordinator}
    command:
      - coordinator
      - --listen=https://0.0.0.0:7443
      - --state=/var/lib/perfsect
      - --credentials=/etc/perfsect
    ports: ["7443:7443"]
    volumes:
      - state:/var/lib/perfsect
      - ./credentials:/etc/perfsect:ro
    # A recipe writes results there for the command that delivers them.
    tmpfs: ["/tmp:exec,mode=1777"]
    cpuset: ${COORDINATOR_CPUS:-0}
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  worker:
    build: {context: .., dockerfile: deploy/Dockerfile, target: worker}
    command:
      - --farm=https://coordinator:7443
      - --ca=/run/secrets/ca
      - --token-file=/run/secrets/token
    depends_on: [coordinator]
    secrets: [ca, token]
    volumes: ["cache:/var/cache/perfsect"]
    tmpfs: ["/tmp:exec,mode=1777"]
    # Keep other containers off these.
    cpuset: ${WORKER_CPUS:-1-3}
    init: true
    read_only: true
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, SYS_PTRACE]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 1h
    restart: unless-stopped

secrets:
  ca: {file: credentials/ca.pem}
  token: {file: credentials/work.token}

volumes:
  state:
  cache:
