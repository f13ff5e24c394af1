# The gateway, in a pod of its own: the containers of one pod share a network, so no policy could part them.
# It needs two secrets; see docs/deploying.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ic-gateway
data:
  servers.json: |
    {
      "mcpServers": {
        "files": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "/workspace"]}
      }
    }
---
# Carries the fake keys, the proxy's password and the CA certificate to the agent. No real key is on it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ic-gateway-handover
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 16Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: ic-gateway
spec:
  selector: {app: ic-gateway}
  ports:
    - {name: mcp, port: 8080}
    - {name: proxy, port: 8081}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ic-gateway
spec:
  # Sessions, approvals and fakes live in one process.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: ic-gateway}
  template:
    metadata:
      labels: {app: ic-gateway}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: ic-gateway-tools
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --config=/etc/ic-gateway/servers.json
            - --listen=0.0.0.0:8080
            - --proxy-listen=0.0.0.0:8081
            - --agent-env=/run/ic/agent.env
            - --protect=/run/ic
            - --audit-log=-
          envFrom:
            - secretRef: {name: ic-gateway-keys}
            - secretRef: {name: ic-gateway-token}
          ports:
            - {name: mcp, containerPort: 8080}
            - {name: proxy, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /healthz, port: mcp}
          livenessProbe:
            httpGet: {path: /healthz, port: mcp}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/ic-gateway, readOnly: true}
            - {name: handover, mountPath: /run/ic}
            - {name: home, mountPath: /home/gateway}
            - {name: tmp, mountPath: /tmp}
            - {name: workspace, mountPath: /workspace}
      volumes:
        - {name: config, configMap: {name: ic-gateway}}
        - {name: handover, persistentVolumeClaim: {claimName: ic-gateway-handover}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: workspace, emptyDir: {}}
