# docker compose up                       one server, on 127.0.0.1:8000
# docker compose --profile replicas up    two behind nginx, on 127.0.0.1:8080
name: logitd

x-server: &server
  build: .
  environment:
    # Left empty, a token is made: docker compose exec logitd cat /data/state/token
    LOGITD_TOKEN: ${LOGITD_TOKEN:-}
    LOGITD_PREDICT_TOKEN: ${LOGITD_PREDICT_TOKEN:-}
  volumes:
    - models:/data/models
    - state:/data/state
  networks:
    default:
      aliases: [replicas]  # the name under which nginx finds them all
  read_only: true
  init: true
  restart: unless-stopped
  stop_grace_period: 35s

services:
  logitd:
    <<: *server
    hostname: replica-1
    ports:
      - 127.0.0.1:8000:8000

  replica-2:
    <<: *server
    hostname: replica-2
    profiles: [replicas]

  nginx:
    image: nginx:stable-alpine
    profiles: [replicas]
    depends_on:
      logitd: {condition: service_healthy}
      replica-2: {condition: service_healthy}
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./deploy/nginx-pool.conf:/etc/nginx/conf.d/pool.conf:ro
    ports:
      - 127.0.0.1:8080:8080
    restart: unless-stopped

volumes:
  models:
  state:
