# KubeRay: kubectl apply -f cluster/rayjob.yaml
# Set the image that cluster/Dockerfile built, the bucket, and a secret with its AWS_* variables.
# Five seeds train side by side, each on a GPU pod that starts for it and stops when idle.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mrc-dist  # at most 47 characters
spec:
  entrypoint: >-
    python -m mrc_dist run dureader/best output=s3://BUCKET/runs/dureader
    'data.train=s3://BUCKET/dureader/*.train.json' 'data.dev=s3://BUCKET/dureader/*.dev.json'
    'seeds=[1,2,3,4,5]'
  runtimeEnvYAML: |
    env_vars: {PYTHONUNBUFFERED: "1"}
  backoffLimit: 3  # a retry is a new cluster, which continues from the output
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {num-cpus: "0", num-gpus: "0", disable-usage-stats: "true"}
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
        replicas: 0
        minReplicas: 0
        maxReplicas: 5
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: REGISTRY/mrc-dist:latest
                envFrom: [{secretRef: {name: mrc-dist-storage}}]
                resources:
                  limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}
