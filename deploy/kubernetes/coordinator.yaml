apiVersion: v1
kind: Service
metadata:
  name: perfsect
spec:
  selector: {app.kubernetes.io/name: perfsect-coordinator}
  ports:
    - {name: https, port: 7443}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: perfsect-coordinator
spec:
  serviceName: perfsect
  # One process owns the journal.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: perfsect-coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: perfsect-coordinator}
    spec:
      automountServiceAccountToken: false
      # A Service called perfsect would fill the environment with PERFSECT_ variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: perfsect-coordinator:0.2.0
          args:
            - coordinator
            - --listen=https://0.0.0.0:7443
            - --state=/var/lib/perfsect/state
            - --credentials=/etc/perfsect
            - --log-format=json
          ports:
            - {name: https, containerPort: 7443}
          # The kubelet's gRPC probe cannot use TLS.
          readinessProbe:
            tcpSocket: {port: https}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/perfsect}
            # A recipe writes results there for the command that delivers them.
            - {name: scratch, mountPath: /tmp}
            - {name: credentials, mountPath: /etc/perfsect, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - name: credentials
          secret: {secretName: perfsect-coordinator, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
