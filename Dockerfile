FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY src src
RUN python -m venv /opt/askonce && /opt/askonce/bin/pip install --no-cache-dir ".[postgres]"

# --build-arg MODELS=--multilingual adds the models for other languages.
ARG MODELS=""
RUN HF_HOME=/opt/models /opt/askonce/bin/askonce models download $MODELS

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home askonce && install --directory --owner askonce --mode 700 /data
COPY --from=build /opt/askonce /opt/askonce
COPY --from=build --chown=askonce /opt/models /opt/models
ENV PATH=/opt/askonce/bin:$PATH \
    HF_HOME=/opt/models \
    HF_HUB_OFFLINE=1 \
    ASKONCE_HOST=0.0.0.0 \
    ASKONCE_PORT=7350 \
    ASKONCE_STORE=/data/store
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 7350
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s CMD ["python", "-P", "-m", "askonce.proxy.probe"]
ENTRYPOINT ["askonce"]
CMD ["serve"]
