# docker build -f cluster/Dockerfile -t REGISTRY/mrc-dist:latest .
# torch's wheel brings CUDA and cuDNN; a node needs only NVIDIA's driver and container toolkit.
FROM python:3.11-slim

# KubeRay's probes call wget, and Ray's cluster launcher calls rsync and ssh.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/mrc-dist
COPY constraints.txt .
COPY cluster/requirements.txt cluster/
RUN pip install --no-cache-dir --requirement cluster/requirements.txt
COPY pyproject.toml README.md ./
COPY configs configs
COPY mrc_dist mrc_dist
RUN pip install --no-cache-dir --no-deps .

RUN useradd --create-home ray && echo '{}' > /home/ray/ray_bootstrap_config.yaml \
    && chown ray /home/ray/ray_bootstrap_config.yaml
USER ray
WORKDIR /home/ray
# The file above and the address below keep Ray from contacting cloud metadata and its makers.
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
