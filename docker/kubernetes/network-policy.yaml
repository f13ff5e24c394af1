# These do nothing unless the cluster's network plugin enforces NetworkPolicy. Policies add up, so no
# other one may select the agent's pod.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ic-gateway-agent
spec:
  podSelector:
    matchLabels: {app: ic-gateway-agent}
  policyTypes: [Ingress, Egress]
  # DNS is left out, since a lookup can carry data away. The agent finds the gateway by its address.
  egress:
    - to:
        - podSelector:
            matchLabels: {app: ic-gateway}
      ports:
        - {protocol: TCP, port: 8080}
        - {protocol: TCP, port: 8081}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ic-gateway
spec:
  podSelector:
    matchLabels: {app: ic-gateway}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: ic-gateway-agent}
      ports:
        - {protocol: TCP, port: 8080}
        - {protocol: TCP, port: 8081}
