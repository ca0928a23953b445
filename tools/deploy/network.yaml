apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nothing-but-dns
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: router
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: router}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {runsbx-client: "true"}
      ports:
        - {port: 8080}
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: runsbx}
      ports:
        - {port: 3000}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: replicas
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: runsbx}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: router}
        - namespaceSelector:
            matchLabels: {runsbx-monitor: "true"}
      ports:
        - {port: 3000}
  # A second line behind sandbox.policy, which says what a sandbox may really reach.
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
