apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: runsbx
spec:
  replicas: 2
  serviceName: runsbx
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: runsbx}
  template:
    metadata:
      labels: {app.kubernetes.io/name: runsbx}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Time for --save-on-exit to write all the memory of a full replica, at 60 MB a second.
      terminationGracePeriodSeconds: 300
      nodeSelector: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: runsbx}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each mount makes the state folder writable by the group, which runsbx refuses.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: runsbx
          image: runsbx
          args:
            - serve
            - --listen=$(POD_IP):3000
            - --replica=$(POD_NAME)
            - --api-key-file=/run/secrets/runsbx/key
            - --policy=/etc/runsbx/sandbox.policy
            - --max-sandboxes=15
            - --save-on-exit
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: api, containerPort: 3000}
          readinessProbe:
            httpGet: {path: /health, port: api}
            periodSeconds: 2
            timeoutSeconds: 5
          # A restart interrupts every sandbox, so a busy replica gets two minutes.
          livenessProbe:
            httpGet: {path: /health, port: api}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 8
          resources:
            requests: {cpu: "2", memory: 16Gi}
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: key, mountPath: /run/secrets/runsbx, readOnly: true}
            - {name: policy, mountPath: /etc/runsbx, readOnly: true}
            - {name: state, mountPath: /var/lib/runsbx}
      volumes:
        - name: key
          secret: {secretName: api-key, defaultMode: 0440}
        - name: policy
          configMap: {name: policy}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
# Gives each replica a name, which it keeps while it is too busy to answer a probe.
apiVersion: v1
kind: Service
metadata:
  name: runsbx
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: runsbx}
  ports:
    - {name: api, port: 3000}
---
# The replicas that get new sandboxes.
apiVersion: v1
kind: Service
metadata:
  name: runsbx-ready
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: runsbx}
  ports:
    - {name: api, port: 3000}
