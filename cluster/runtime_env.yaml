# For a Ray cluster that lacks the libraries. From the checkout:
#   ray job submit --runtime-env cluster/runtime_env.yaml -- python -m mrc_dist run demo output=s3://...
working_dir: .
excludes: [/.git, /.venv, /.small, /data, /runs, /docs, /tests]  # an upload may hold 100 MiB
pip: cluster/requirements.txt  # its lines are sent with the job, so Ray sees when they change
env_vars: {PIP_COMPILE: "false"}  # compiling every module takes minutes
config:
  setup_timeout_seconds: 1800  # a CUDA build of torch is several gigabytes
