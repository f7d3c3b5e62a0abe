# Objects whose JSON differs from their protobuf in every way that the decoder knows of.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: all, namespace: shop, labels: {empty: ""}, finalizers: [example.com/keep]}
spec:
  replicas: 0
  serviceName: all
  selector: {matchExpressions: [{key: app, operator: In, values: [all]}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  template:
    metadata: {labels: {app: all}}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {node-role.kubernetes.io/master: ""}
      tolerations: [{operator: Exists}, {key: a, effect: NoExecute, tolerationSeconds: -1}]
      securityContext: {runAsUser: 0, supplementalGroups: [0, 7]}
      imagePullSecrets: [{name: pull}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}]
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: zone, operator: Exists}]}}
      volumes:
        - {name: a, emptyDir: {}}
        - {name: b, configMap: {name: c, optional: false, items: [{key: k, path: p, mode: 0}]}}
        - {name: c, projected: {sources: [{secret: {name: s}}, {configMap: {name: c}}]}}
      containers:
        - name: one
          image: none
          args: ["", "é"]
          ports: [{containerPort: 80, name: http}]
          resources: {limits: {cpu: 500m, memory: 1Gi}}
          envFrom: [{configMapRef: {name: c}}, {secretRef: {name: s}}]
          env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}, {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]
          livenessProbe: {httpGet: {port: http}}
          readinessProbe: {tcpSocket: {port: 80}}
          lifecycle: {preStop: {exec: {command: ["true"]}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: all, namespace: shop}
spec:
  selector: {matchLabels: {app: all}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template: {metadata: {labels: {app: all}}, spec: {containers: [{name: one, image: none}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: all, namespace: shop}
spec:
  schedule: "@daily"
  suspend: true
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: one, image: none}]}}}}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: all, namespace: shop}
revision: 1
data: {any: [1, {thing: null}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: all, namespace: shop}
data: {empty: ""}
binaryData: {raw: AP8=}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: all}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: example.com, volumeHandle: a}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: all, namespace: shop}
spec:
  rules:
    - host: shop.example
      http: {paths: [{path: /, pathType: Prefix, backend: {resource: {apiGroup: example.com, kind: Bucket, name: b}}}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: all, namespace: shop}
spec: {podSelector: {}, ingress: [{}, {from: [{namespaceSelector: {}}], ports: [{port: 80}]}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: all, namespace: shop}
spec: {maxUnavailable: 0, selector: {}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: all, namespace: shop}
spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: all}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: all}
provisioner: example.com/disk
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: all}
handler: all
scheduling: {nodeSelector: {zone: a}}
