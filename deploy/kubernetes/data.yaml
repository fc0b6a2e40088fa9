# The storage class must honour fsync and flock across nodes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: wetread-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 500Gi }
