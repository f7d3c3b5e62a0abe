apiVersion: v1
kind: List
items:
- &node {apiVersion: v1, kind: Node, metadata: {name: a, labels: {node-role.kubernetes.io/master: ""}, annotations: {projectcalico.org/IPv4Address: 192.0.2.1/24, projectcalico.org/RouteReflectorClusterID: 1.0.0.1}}, spec: {taints: [{key: a, effect: NoSchedule}]}, status: {nodeInfo: {kubeletVersion: v1.23.6}}}
- <<: *node
  metadata: {name: b, annotations: {projectcalico.org/IPv4Address: 192.0.2.2/24}}
---
apiVersion: projectcalico.org/v3
kind: BGPPeer
metadata: {name: rr}
spec:
  nodeSelector: all()
  peerSelector: has(node-role.kubernetes.io/master)
---
{"apiVersion": "projectcalico.org/v3", "kind": "BGPConfiguration", "metadata": {"name": "default"}, "spec": {"nodeToNodeMeshEnabled": false}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d, namespace: n}
spec: {template: {spec: {nodeSelector: {node-role.kubernetes.io/master: ""}, tolerations: [{operator: Exists}], affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Gt, values: ["1"]}]}]}}}}}}
