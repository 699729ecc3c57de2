# A RayCluster, and a Job that runs `catfit fit` on it. docs/deploying.md explains how to create
# the secret, set the image and upload a study.
# A RayJob would need Ray's dashboard, which catfit does not install.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: catfit-runs
spec:
  accessModes: [ReadWriteOnce] # only the job mounts it
  resources:
    requests: { storage: 10Gi }
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: catfit
spec:
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      include-dashboard: "false"
      node-manager-port: "6380"
      object-store-memory: "200000000"
    template:
      spec:
        automountServiceAccountToken: false
        securityContext: { runAsNonRoot: true }
        containers:
          - name: head
            image: catfit:local
            env:
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: { name: catfit-ray, key: token }
            ports:
              - { name: gcs-server, containerPort: 6379 }
            resources:
              requests: { cpu: "1", memory: 2Gi }
              limits: { cpu: "1", memory: 2Gi }
            # KubeRay's default probes query the dashboard and its agent, which are disabled.
            readinessProbe:
              tcpSocket: { port: 6380 }
            livenessProbe:
              tcpSocket: { port: 6380 }
              initialDelaySeconds: 120
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 0
      maxReplicas: 1000
      rayStartParams: # KubeRay takes num-cpus from the limit
        node-manager-port: "6380"
        object-store-memory: "200000000"
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: { runAsNonRoot: true }
          containers:
            - name: worker
              image: catfit:local
              env:
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: { name: catfit-ray, key: token }
              resources:
                requests: { cpu: "4", memory: 4Gi }
                limits: { cpu: "4", memory: 4Gi }
              readinessProbe:
                tcpSocket: { port: 6380 }
              livenessProbe:
                tcpSocket: { port: 6380 }
                initialDelaySeconds: 120
---
apiVersion: batch/v1
kind: Job
metadata:
  name: catfit-fit
spec:
  backoffLimit: 10 # a retry resumes the run
  podFailurePolicy: # exit code 2 is invalid input, which a retry cannot fix
    rules:
      - action: FailJob
        onExitCodes: { containerName: fit, operator: In, values: [2] }
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      containers:
        - name: fit
          image: catfit:local
          command: [catfit-node, fit, "catfit-head-svc:6379"]
          args: [--out, runs/fit] # and any other options of `catfit fit`
          env: # add MLFLOW_TRACKING_URI to publish to a server
            # "none" runs the default study. "upload" waits for `catfit-node upload`.
            - { name: STUDY_SOURCE, value: none }
            # Identifies the upload, so that a retry reuses it and a new Job does not.
            - name: JOB_UID
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']" }
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: { name: catfit-ray, key: token }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          volumeMounts:
            - { name: runs, mountPath: /work/runs }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        - name: runs
          persistentVolumeClaim: { claimName: catfit-runs }
        - name: shared-memory
          emptyDir: { medium: Memory, sizeLimit: 512Mi }
