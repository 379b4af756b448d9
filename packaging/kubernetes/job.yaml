# The template for fleet.template. minion fills it in for each job, and feeds it to
# `kubectl create`. docs/workers.md explains what the pod needs.
apiVersion: batch/v1
kind: Job
metadata:
  name: "{{.Name}}"
  namespace: minion-workers
  labels:
    minion/job: "{{.Job}}"
spec:
  backoffLimit: 0 # its token works once; minion launches another if need be
  activeDeadlineSeconds: 15300 # above fleet.connect_timeout plus max_runtime_minutes
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: minion-worker
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostUsers: false # procMount needs it
      terminationGracePeriodSeconds: 300
      containers:
        - name: worker
          image: minion-worker:latest # `nix build .#worker-oci`, in your registry
          command: [minion, worker, --once]
          env:
            - { name: MINION_WORKER_URL, value: "{{.URL}}" }
            - { name: MINION_WORKER_PIN, value: "{{.Pin}}" }
            - { name: MINION_WORKER_TOKEN, value: "{{.Token}}" }
            - { name: HOME, value: /work }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 5Gi, ephemeral-storage: 20Gi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            # bubblewrap makes user namespaces, and mounts a /proc in them.
            procMount: Unmasked
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
          volumeMounts:
            - { name: work, mountPath: /work }
            - { name: temp, mountPath: /tmp }
      volumes:
        - { name: work, emptyDir: {} }
        - { name: temp, emptyDir: {} }
