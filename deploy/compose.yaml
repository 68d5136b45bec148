# The gateway in front of Triton, on one NVIDIA GPU. See docs/deploy.md.
name: gatecap

x-gatecap: &gatecap
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    additional_contexts:
      model: ${GATECAP_MODEL:-../core/gatecap/default_model}
  read_only: true
  cap_drop: [ALL]

services:
  export:
    <<: *gatecap
    # Add --tensorrt for a faster encoder and a slower first start.
    command: [export, /model, --target=gpu, --output=/repository/bundle, --overwrite]
    healthcheck: {disable: true}
    tmpfs: [/tmp]
    volumes: [repository:/repository, cache:/cache]

  # It has no authentication, so none of its ports is published.
  triton:
    image: nvcr.io/nvidia/tritonserver:26.07-py3
    command:
      - tritonserver
      - --model-repository=/repository/bundle
      - --disable-auto-complete-config
    depends_on:
      export: {condition: service_completed_successfully}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8000/v2/health/ready"]
      interval: 10s
      start_period: 20m
    restart: unless-stopped
    shm_size: 1g
    volumes: [repository:/repository:ro, tensorrt:/var/cache/tensorrt]

  gateway:
    <<: *gatecap
    # A process for each core that it may use. docs/deploy.md estimates how many a GPU needs.
    command: [serve, --model=/model, --triton=triton:8001, --host=0.0.0.0, --processes=4]
    depends_on:
      triton: {condition: service_healthy}
    environment:
      GATECAP_API_KEY: ${GATECAP_API_KEY:?set it here or in deploy/.env, as docs/deploy.md shows}
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:50051:50051"]
    restart: unless-stopped
    # Longer than the gateway's drain.
    stop_grace_period: 30s
    tmpfs: [/tmp]

volumes:
  cache:
  repository:
  tensorrt:
