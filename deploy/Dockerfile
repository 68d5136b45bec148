# The gateway. From the repository's root:
#   docker build --file deploy/Dockerfile --tag gatecap:0.2.0 .
# Add `--build-context model=bundles/mine` for a bundle of your own.

FROM scratch AS model
COPY core/gatecap/default_model /

FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY core core
COPY clients clients
COPY protos protos
COPY serving serving
COPY trainer trainer
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/gatecap && /opt/gatecap/bin/pip install --constraint requirements.lock .

FROM python:3.12-slim
# A new Docker volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home gatecap && install -d -o gatecap /cache /repository
COPY --from=build /opt/gatecap /opt/gatecap
COPY --from=model --chown=gatecap / /model
ENV PATH=/opt/gatecap/bin:$PATH GATECAP_CACHE=/cache/gatecap HF_HOME=/cache/huggingface
USER 10001
EXPOSE 8080 50051
# A first start downloads the encoder.
HEALTHCHECK --interval=10s --start-period=10m \
    CMD ["python", "-m", "gatecap_serving.ops.healthcheck"]
ENTRYPOINT ["gatecap"]
# Docker may publish these ports to any network, so it starts only with GATECAP_API_KEY set.
CMD ["serve", "--model=/model", "--host=0.0.0.0"]
