# KubeRay: kubectl apply -f cluster/rayjob.yaml
# Set the image that cluster/Dockerfile built, the bucket, and a secret with its AWS_* variables.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mrc-dist  # at most 47 characters
spec:
  entrypoint: >-
    python -m mrc_dist run dureader/mixed output=s3://BUCKET/runs/dureader
    'data.train=s3://BUCKET/dureader/*.train.json' 'data.dev=s3://BUCKET/dureader/*.dev.json'
    'resources.workers=[1,4]'
  runtimeEnvYAML: |
    env_vars: {PYTHONUNBUFFERED: "1"}
  backoffLimit: 3  # a retry is a new cluster, which continues from the output
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: head
              image: REGISTRY/mrc-dist:latest
              envFrom: [{secretRef: {name: mrc-dist-storage}}]
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: REGISTRY/mrc-dist:latest
                envFrom: [{secretRef: {name: mrc-dist-storage}}]
                resources:
                  limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4"}
