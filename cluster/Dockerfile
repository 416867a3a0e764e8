# docker build -f cluster/Dockerfile -t REGISTRY/mrc-dist:latest .
# torch's wheel brings CUDA and cuDNN; a node needs only NVIDIA's driver and container toolkit.
# PyPI's needs driver 580 or newer. For an older one, or a V100: --build-arg TORCH_BUILD=cu126
FROM python:3.11-slim

# KubeRay's probes call wget, and Ray's cluster launcher calls rsync and ssh.
# Training needs no compiler, but resources.kernels=triton does.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/mrc-dist
COPY constraints.txt .
COPY cluster/requirements.txt cluster/
ARG TORCH_BUILD=pypi
RUN [ "$TORCH_BUILD" = pypi ] || pip install --no-cache-dir \
    --index-url "https://download.pytorch.org/whl/$TORCH_BUILD" \
    "$(grep '^torch==' constraints.txt)+$TORCH_BUILD"
RUN pip install --no-cache-dir --constraint constraints.txt \
    --requirement cluster/requirements.txt "ray[default,serve,train]"
COPY pyproject.toml README.md ./
COPY configs configs
COPY mrc_dist mrc_dist
RUN pip install --no-cache-dir --no-deps .

RUN useradd --create-home ray && echo '{}' > /home/ray/ray_bootstrap_config.yaml \
    && chown ray /home/ray/ray_bootstrap_config.yaml
USER ray
WORKDIR /home/ray
# The file above and the address below keep Ray from contacting cloud metadata and its makers.
# NVIDIA_VISIBLE_DEVICES is left out: on Kubernetes it would give a pod GPUs that are not its own.
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
