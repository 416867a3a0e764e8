# Ray's cluster launcher, for AWS: a head without GPUs, and two pre-emptible nodes of four.
#   ray up cluster/launcher.yaml
#   ray dashboard cluster/launcher.yaml    # forwards port 8265, for `ray job submit`
# Set the region, the image that cluster/Dockerfile built, a machine image with Docker and NVIDIA's
# drivers, and instance profiles that may use your bucket. The head's also needs EC2 rights, and
# iam:PassRole for the workers'.
cluster_name: mrc-dist
auth_mode: token
max_workers: 2
provider:
  type: aws
  region: us-west-2
auth:
  ssh_user: ubuntu
docker:
  image: REGISTRY/mrc-dist:latest
  container_name: mrc-dist
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the driver and no worker
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: AMI
      IamInstanceProfile: {Name: HEAD_PROFILE}
  gpu:
    # Runs are placed on the nodes that exist, and ask the autoscaler for no more.
    min_workers: 2
    max_workers: 2
    resources: {}
    node_config:
      InstanceType: g5.12xlarge
      ImageId: AMI
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: PROFILE}
setup_commands: []
head_setup_commands: [pip install --constraint /opt/mrc-dist/constraints.txt boto3]
head_start_ray_commands:
  - >-
    ray start --head --port=6379 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379
