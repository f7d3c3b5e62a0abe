# For people who watch. It allows no write, no exec, no port-forward and no Secret, so BIRD's sessions and the members
# of KubeDB's clusters show as forbidden. Pod specs and logs may still hold what should have been secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quorate-observer
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces, pods, pods/log, events, services, endpoints, persistentvolumes]
    verbs: &read [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [calico-config, kubeadm-config]
    verbs: *read
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets, controllerrevisions]
    verbs: *read
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: *read
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: *read
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: *read
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: *read
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: *read
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: *read
  - apiGroups: [crd.projectcalico.org, projectcalico.org]
    resources:
      - bgppeers
      - bgpconfigurations
      - bgpfilters
      - ippools
      - caliconodestatuses
      - clusterinformations
      - felixconfigurations
      - kubecontrollersconfigurations
      - hostendpoints
      - globalnetworkpolicies
      - networkpolicies
    verbs: *read
  - apiGroups: [operator.tigera.io]
    resources: [installations, apiservers]
    verbs: *read
  - apiGroups: [cilium.io]
    resources: [ciliumbgpclusterconfigs, ciliumbgppeeringpolicies, ciliuml2announcementpolicies]
    verbs: *read
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: *read
  - apiGroups: [metallb.io]
    resources: [bgppeers, bgpadvertisements, l2advertisements]
    verbs: *read
  - apiGroups: [kubedb.com, ops.kubedb.com]
    resources: [etcds, etcdopsrequests]
    verbs: *read
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [etcdopsrequests.ops.kubedb.com]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list]
  # /metrics says which deprecated APIs are still called. Most clusters let every user read the others.
  - nonResourceURLs: [/metrics, /version, /api, /api/*, /apis, /apis/*]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quorate-observer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quorate-observer}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "quorate:observers"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "quorate:operators"}
