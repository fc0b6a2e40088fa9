apiVersion: apps/v1
kind: Deployment
metadata:
  name: wetread-listener
spec:
  replicas: 2
  selector:
    matchLabels: { app: wetread-listener }
  template:
    metadata:
      labels: { app: wetread-listener }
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
      containers:
        - name: listener
          image: wetread
          args: [listen]
          env:
            # The hospital's time zone, such as Europe/Oslo.
            - { name: TZ, value: UTC }
            - { name: WETREAD_CONFIG, value: /etc/wetread/wetread.toml }
            - { name: WETREAD_DATABASE_URL_FILE, value: /run/secrets/wetread/database_url }
            - { name: WETREAD_BROKER_URL_FILE, value: /run/secrets/wetread/broker_url }
          ports:
            - { name: dicom, containerPort: 11112 }
            - { name: monitor, containerPort: 11180 }
          # Wait before stopping, because the Service still sends new connections to this pod for a moment.
          lifecycle:
            preStop:
              exec: { command: [sleep, "10"] }
          startupProbe:
            httpGet: { path: /healthz, port: monitor }
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: monitor }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /intakez, port: monitor }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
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
---
apiVersion: v1
kind: Service
metadata:
  name: wetread
spec:
  selector: { app: wetread-listener }
  ports:
    - { name: dicom, port: 11112, targetPort: dicom }
