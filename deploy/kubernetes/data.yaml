# The storage class must honour fsync and flock across nodes.
# NFS and some other drivers ignore fsGroup: then make user and group 10001 the owner of the volume's top folder.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: wetread-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 500Gi }
