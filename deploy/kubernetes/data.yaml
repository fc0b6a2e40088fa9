# The data folder, which all listeners and workers share. Its storage class must support fsync and flock across nodes.
# NFS and some other drivers ignore fsGroup. With those, make user and group 10001 the owner of the volume's top folder.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: wetread-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 500Gi }
