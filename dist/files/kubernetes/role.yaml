# All that Ultari needs, in the namespace of its sandboxes:
#   kubectl -n NAMESPACE apply -f role.yaml
#   kubectl -n NAMESPACE create rolebinding ultari --role ultari --user NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ultari
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch, delete]
  # A WebSocket opens with GET; Kubernetes 1.35 and later ask for create as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, list, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list, delete]
