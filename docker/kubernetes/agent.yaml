# One task for the agent. Apply it last: it must not start before its NetworkPolicy, and the kubelet sets
# IC_GATEWAY_SERVICE_HOST only for a Service that already exists.
apiVersion: batch/v1
kind: Job
metadata:
  name: ic-gateway-agent
spec:
  template:
    metadata:
      labels: {app: ic-gateway-agent}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      # Both pods mount the handover volume, which one node holds.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: ic-gateway}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Tried again until the gateway is up, and so has written this start's fakes.
        - name: wait
          image: ic-gateway-agent
          imagePullPolicy: IfNotPresent
          command: [ic-gateway, health, "$(IC_GATEWAY_SERVICE_HOST):8080"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: agent
          image: ic-gateway-agent
          imagePullPolicy: IfNotPresent
          command:
            - ic-gateway
            - join
            - --agent-env=/run/ic/agent.env
            - --proxy-host=$(IC_GATEWAY_SERVICE_HOST)
            - --
            - claude
            - '--mcp-config={"mcpServers": {"ic": {"command": "ic-gateway", "args": ["connect", "$(IC_GATEWAY_SERVICE_HOST):8080"]}}}'
            - --dangerously-skip-permissions
          args: [--print, Write a greeting to /workspace/hello.txt with the ic tools.]
          envFrom:
            - secretRef: {name: ic-gateway-token}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: handover, mountPath: /run/ic, readOnly: true}
      volumes:
        - {name: handover, persistentVolumeClaim: {claimName: ic-gateway-handover}}
