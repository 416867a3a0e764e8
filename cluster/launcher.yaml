# Ray's cluster launcher, for AWS: a head that only drives, and up to five pre-emptible GPU nodes.
# They start when runs wait for them, a run a node, and stop when idle.
#   ray up cluster/launcher.yaml
#   ray dashboard cluster/launcher.yaml    # forwards port 8265, for `ray job submit`
# Set the region, the image that cluster/Dockerfile built, a machine image with Docker and NVIDIA's
# drivers, and instance profiles that may use your bucket. The head's also needs EC2 rights, and
# iam:PassRole for the workers'.
cluster_name: mrc-dist
auth_mode: token
max_workers: 5
idle_timeout_minutes: 5
provider:
  type: aws
  region: us-west-2
auth:
  ssh_user: ubuntu
docker:
  image: REGISTRY/mrc-dist:latest
  container_name: mrc-dist
  worker_run_options: [--gpus=all]  # Ray adds only --runtime=nvidia, which shows this image no GPU
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the driver and no worker
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: AMI
      IamInstanceProfile: {Name: HEAD_PROFILE}
  gpu:
    min_workers: 0
    max_workers: 5
    resources: {}  # `ray up` fills these in from the instance type
    node_config:
      InstanceType: g5.2xlarge
      ImageId: AMI
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: PROFILE}
setup_commands: []
head_setup_commands: [pip install --constraint /opt/mrc-dist/constraints.txt boto3]
# A second `ray up` runs these again. A Ray that is running is left alone, and so are its jobs.
head_start_ray_commands:
  - >-
    ulimit -n 65536; grep -qsx raylet /proc/[0-9]*/comm || ray start --head --port=6379
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ulimit -n 65536; grep -qsx raylet /proc/[0-9]*/comm || ray start --address=$RAY_HEAD_IP:6379
