apiVersion: apps/v1
kind: Deployment
metadata:
  name: wetread-worker
spec:
  replicas: 2
  # Stop an old pod before starting a new one, so that a rollout needs no spare GPU.
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector:
    matchLabels: { app: wetread-worker }
  template:
    metadata:
      labels: { app: wetread-worker }
    spec:
      automountServiceAccountToken: false
      # Service links would add WETREAD_ variables, and wetread would refuse them as unknown settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: worker
          image: wetread:cuda
          args: [work, --health-port, "11180", --device, cuda]
          env:
            # The hospital's time zone, such as Europe/Oslo.
            - { name: TZ, value: UTC }
            - { name: WETREAD_CONFIG, value: /etc/wetread/wetread.toml }
            - { name: WETREAD_DATABASE_URL_FILE, value: /run/secrets/wetread/database_url }
            - { name: WETREAD_BROKER_URL_FILE, value: /run/secrets/wetread/broker_url }
            - { name: OMP_NUM_THREADS, value: "4" }
            # Compiled networks are mapped into memory, so they stay off the shared volume.
            - { name: XDG_CACHE_HOME, value: /tmp }
          ports:
            - { name: monitor, containerPort: 11180 }
          startupProbe:
            httpGet: { path: /healthz, port: monitor }
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: monitor }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: monitor }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "4", memory: 4Gi }
            limits: { memory: 8Gi, nvidia.com/gpu: 1 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/wetread }
            - { name: settings, mountPath: /etc/wetread, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/wetread, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: wetread-data } }
        - { name: settings, configMap: { name: wetread } }
        - { name: secrets, secret: { secretName: wetread, defaultMode: 288 } }
        - { name: tmp, emptyDir: {} }
