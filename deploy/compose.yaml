# A listener, a worker, PostgreSQL and Redis on one machine.
# Run ./make-secrets once, and edit wetread.toml. Then: docker compose up --detach
# --profile demo adds an Orthanc, which forwards its images to wetread and receives the results.
x-wetread: &wetread
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 2m
  environment:
    # Set TZ to the hospital's time zone, such as Europe/Oslo.
    TZ: ${TZ:-UTC}
    WETREAD_CONFIG: /etc/wetread/wetread.toml
    WETREAD_DATABASE_URL_FILE: /run/secrets/database_url
    WETREAD_BROKER_URL_FILE: /run/secrets/broker_url
  secrets: [database_url, broker_url]
  volumes:
    - data:/var/lib/wetread
    - ./wetread.toml:/etc/wetread/wetread.toml:ro
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:11180/readyz')"]
    start_period: 2m

services:
  listener:
    <<: *wetread
    command: [listen]
    # Set DICOM_ADDRESS to the address at which the PACS reaches this machine.
    ports: ["${DICOM_ADDRESS:-127.0.0.1}:11112:11112", "127.0.0.1:11180:11180"]

  worker:
    <<: *wetread
    command: [work, --health-port, "11180"]

  gpu-worker:
    <<: *wetread
    profiles: [gpu]
    build: { context: .., dockerfile: deploy/Dockerfile, args: { TORCH: cuda } }
    command: [work, --health-port, "11180", --device, cuda]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: wetread
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    secrets: [postgres_password]
    volumes: ["ledger:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, wetread]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, /run/secrets/redis_conf]
    secrets: [redis_conf]

  pacs:
    profiles: [demo]
    image: jodogne/orthanc:1.12.9
    command: [/run/secrets/]
    secrets:
      - { source: orthanc_users, target: users.json }
    volumes:
      - ./orthanc/orthanc.json:/run/secrets/orthanc.json:ro
      - ./orthanc/forward.lua:/etc/orthanc/forward.lua:ro
    ports: ["127.0.0.1:8042:8042"]

volumes:
  data:
  ledger:

secrets:
  broker_url: { file: secrets/broker_url }
  database_url: { file: secrets/database_url }
  orthanc_users: { file: secrets/orthanc_users }
  postgres_password: { file: secrets/postgres_password }
  redis_conf: { file: secrets/redis_conf }
