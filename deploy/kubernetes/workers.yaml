apiVersion: apps/v1
kind: Deployment
metadata:
  name: perfsect-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: perfsect-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: perfsect-worker}
    spec:
      # Label the nodes whose kubelet has cpuManagerPolicy: static.
      nodeSelector: {perfsect/exclusive-cores: "true"}
      # Two workers on a node would share its caches and memory bandwidth.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: perfsect-worker}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On SIGTERM a worker finishes its tasks.
      terminationGracePeriodSeconds: 3600
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      # An emptyDir is open to all, so a task could replace the worker's own directories.
      initContainers:
        - name: permissions
          image: perfsect-worker:0.2.0
          command: [sh, -c, chmod 755 /var/cache && chmod 1777 /tmp]
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {cpu: 100m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache}
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: worker
          image: perfsect-worker:0.2.0
          args:
            - --farm=https://perfsect:7443
            - --ca=/etc/perfsect/ca.pem
            - --token-file=/etc/perfsect/work.token
            - --log-format=json
          # Whole CPUs, with requests equal to limits, are what makes the cores exclusive.
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # When memory runs out the kernel kills a whole container. SYS_RESOURCE lets the worker
              # exempt itself.
              add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, SYS_PTRACE, SYS_RESOURCE]
          volumeMounts:
            - {name: cache, mountPath: /var/cache}
            - {name: scratch, mountPath: /tmp}
            - {name: credentials, mountPath: /etc/perfsect, readOnly: true}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - name: credentials
          secret: {secretName: perfsect-worker, defaultMode: 0400}
  # With one worker to a node, a new one has nowhere to go until an old one has left.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
---
# Tasks are users' commands. This keeps them from the rest of the cluster; widen it for builds that
# download.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: perfsect-worker
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: perfsect-worker}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: perfsect-coordinator}
      ports: [{port: 7443}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
