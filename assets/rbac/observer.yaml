# For people who watch. It allows no write, no exec, no port-forward and no Secret, so BIRD's sessions and the members
# of KubeDB's clusters show as forbidden. Pod specs and logs may still hold what should have been secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quorate-observer
rules:
  # Generated from crates/quorate-core/src. Edit the rules and sources there.
  # api-server
  - {apiGroups: [''], resources: [namespaces], verbs: [get, list, watch]}
  - {nonResourceURLs: [/version, /api, /api/*, /apis, /apis/*], verbs: [get]}
  # nodes
  - {apiGroups: [''], resources: [nodes], verbs: [get, list, watch]}
  # calico
  - {apiGroups: [crd.projectcalico.org, projectcalico.org], verbs: [get, list, watch], resources: [bgppeers, bgpconfigurations, bgpfilters, ippools, caliconodestatuses, clusterinformations, felixconfigurations]}
  - {apiGroups: [''], resources: [configmaps], resourceNames: [calico-config], verbs: [get, list, watch]}
  # bgp-sessions
  - {apiGroups: [''], resources: [pods], verbs: [get, list, watch]}
  # workloads
  - {apiGroups: [''], resources: [pods, namespaces, services, persistentvolumes], verbs: [get, list, watch]}
  - {apiGroups: [''], resources: [configmaps], resourceNames: [kubeadm-config], verbs: [get, list, watch]}
  - {apiGroups: [''], resources: [configmaps], verbs: [get], resourceNames: [kube-proxy, kubelet-config, kubelet-config-1.20, kubelet-config-1.21, kubelet-config-1.22, kubelet-config-1.23]}
  - {apiGroups: [''], resources: [replicationcontrollers], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [argoproj.io], resources: [applications, applicationsets, rollouts], verbs: [list]}
  - {apiGroups: [helm.toolkit.fluxcd.io, helm.fluxcd.io], resources: [helmreleases], verbs: [list]}
  - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [list]}
  - {apiGroups: [helm.cattle.io], resources: [helmcharts, helmchartconfigs], verbs: [list]}
  - {apiGroups: [upgrade.cattle.io], resources: [plans], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers], verbs: [list]}
  - {apiGroups: [crd.projectcalico.org], resources: [ipamconfigs], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - {apiGroups: [crd.projectcalico.org, projectcalico.org], verbs: [get, list, watch], resources: [hostendpoints, kubecontrollersconfigurations, globalnetworkpolicies, networkpolicies]}
  - {apiGroups: [operator.tigera.io], resources: [installations, apiservers], verbs: [get, list, watch]}
  - {apiGroups: [cilium.io], verbs: [get, list, watch], resources: [ciliumbgpclusterconfigs, ciliumbgppeeringpolicies, ciliuml2announcementpolicies]}
  - {apiGroups: [metallb.io], resources: [bgppeers, bgpadvertisements, l2advertisements], verbs: [get, list, watch]}
  - {nonResourceURLs: [/metrics], verbs: [get]}
  # dns-and-webhooks
  - {apiGroups: [admissionregistration.k8s.io], verbs: [get, list, watch], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]}
  - {apiGroups: [''], resources: [services, endpoints], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  # api-server-log
  - {apiGroups: [''], resources: [pods, pods/log], verbs: [get, list, watch]}
  # api-servers
  - {nonResourceURLs: [/readyz], verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get]}
  # control-plane-pods
  - {apiGroups: [''], resources: [pods], verbs: [get, list, watch]}
  # leader-leases
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
  # node-leases
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
  # system-workloads
  - {apiGroups: ['apps'], resources: [daemonsets], verbs: [get, list, watch]}
  - {apiGroups: ['apps'], resources: [deployments], verbs: [get, list, watch]}
  # events
  - {apiGroups: [''], resources: [events], verbs: [get, list, watch]}
  # api-services
  - {apiGroups: ['apiregistration.k8s.io'], resources: [apiservices], verbs: [get, list, watch]}
  # namespaces
  - {apiGroups: [''], resources: [namespaces], verbs: [get, list, watch]}
  # crds
  - {apiGroups: ['apiextensions.k8s.io'], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  # certificate-requests
  - {apiGroups: ['certificates.k8s.io'], resources: [certificatesigningrequests], verbs: [get, list, watch]}
  # system-rbac
  - {apiGroups: ['rbac.authorization.k8s.io'], resources: [clusterroles], verbs: [get, list, watch]}
  - {apiGroups: ['rbac.authorization.k8s.io'], resources: [clusterrolebindings], verbs: [get, list, watch]}
  # network-policies
  - {apiGroups: ['networking.k8s.io'], resources: [networkpolicies], verbs: [get, list, watch]}
  - {apiGroups: ['crd.projectcalico.org'], resources: [networkpolicies], verbs: [get, list, watch]}
  - {apiGroups: ['crd.projectcalico.org'], resources: [globalnetworkpolicies], verbs: [get, list, watch]}
  - {apiGroups: ['cilium.io'], resources: [ciliumnetworkpolicies], verbs: [get, list, watch]}
  - {apiGroups: ['cilium.io'], resources: [ciliumclusterwidenetworkpolicies], verbs: [get, list, watch]}
  # api-load
  - {nonResourceURLs: [/debug/api_priority_and_fairness/*], verbs: [get]}
  - {apiGroups: [flowcontrol.apiserver.k8s.io], resources: [flowschemas], verbs: [get, list]}
  # api-metrics
  - {nonResourceURLs: [/metrics], verbs: [get]}
  # hot-objects
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
  # watch-cache
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
  # kubelets
  - {apiGroups: [''], resources: [pods, pods/log], verbs: [get, list]}
  # conversion-webhooks
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  # service-ranges
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list]}
  - {apiGroups: [''], resources: [services], verbs: [list]}
  # suspect-pods
  - {apiGroups: [''], resources: [pods, services], verbs: [get, list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  # last-logs
  - {apiGroups: [''], resources: [pods/log], verbs: [get]}
  # stuck-objects
  - {apiGroups: [''], resources: [pods], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, daemonsets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  # preemptions
  - {apiGroups: [''], resources: [pods], verbs: [get, list]}
  # taint-changes
  - {apiGroups: [''], resources: [nodes], verbs: [get]}
  # admission-policies
  - {apiGroups: ['admissionregistration.k8s.io'], resources: [validatingadmissionpolicybindings], verbs: [get, list, watch]}
  - {apiGroups: ['admissionregistration.k8s.io'], resources: [validatingadmissionpolicies], verbs: [get, list, watch]}
  # throttles
  - {apiGroups: ['flowcontrol.apiserver.k8s.io'], resources: [flowschemas], verbs: [get, list, watch]}
  # changes
  - {apiGroups: [''], resources: [limitranges, resourcequotas, serviceaccounts], verbs: [get, list, watch]}
  - {apiGroups: [''], resources: [configmaps], resourceNames: [coredns], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [controllerrevisions, replicasets, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch]}
  - {apiGroups: [flowcontrol.apiserver.k8s.io], resources: [prioritylevelconfigurations], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
  # kubedb
  - {apiGroups: [kubedb.com, ops.kubedb.com], resources: [etcds, etcdopsrequests], verbs: [get, list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get], resourceNames: [etcdopsrequests.ops.kubedb.com]}
  # kubedb-etcd
  - {apiGroups: [apps], resources: [statefulsets, controllerrevisions], verbs: [get, list, watch]}
  # services
  - {apiGroups: [''], resources: [services, endpoints, pods, events], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
  # traffic
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, list, watch]}
  # logs
  - {apiGroups: [''], resources: [pods, pods/log, events], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quorate-observer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quorate-observer}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "quorate:observers"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "quorate:operators"}
