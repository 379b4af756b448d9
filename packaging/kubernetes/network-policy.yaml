# Nothing reaches a worker, and it reaches only the orchestrator. Not even DNS is allowed, so
# give remote_executor.url as an IP address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-the-orchestrator
  namespace: minion-workers
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        # For an orchestrator outside the cluster, put `ipBlock: {cidr: ADDRESS/32}` here instead.
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: minion
          podSelector:
            matchLabels:
              app.kubernetes.io/name: minion
      ports:
        - { protocol: TCP, port: 8443 }
