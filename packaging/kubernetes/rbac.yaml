# The workers' namespace, and an account that can create Jobs there and do nothing else.
# Whoever can create a Job can run any pod that the namespace admits, so keep no secret in it.
apiVersion: v1
kind: Namespace
metadata:
  name: minion-workers
---
apiVersion: v1
kind: Namespace
metadata:
  name: minion
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: minion
  namespace: minion
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: launch-workers
  namespace: minion-workers
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: launch-workers
  namespace: minion-workers
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: launch-workers
subjects:
  - kind: ServiceAccount
    name: minion
    namespace: minion
---
# The pods need more than Pod Security's baseline admits, so this keeps the account from
# asking for what would reach the node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: minion-workers
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: minion-workers
    resourceRules:
      - { apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs] }
  variables:
    - { name: pod, expression: object.spec.template.spec }
  validations:
    # Kubernetes itself refuses the host's network, PID and IPC namespaces with this.
    - expression: "!variables.pod.?hostUsers.orValue(true)"
      message: a worker must have hostUsers set to false
    - expression: variables.pod.?volumes.orValue([]).all(v, has(v.emptyDir) || has(v.configMap))
      message: a worker can mount only emptyDir and configMap volumes
    - expression: >-
        (variables.pod.containers + variables.pod.?initContainers.orValue([]))
        .all(c, !c.?securityContext.?privileged.orValue(false))
      message: a worker cannot be privileged
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: minion-workers
spec:
  policyName: minion-workers
  validationActions: [Deny]
