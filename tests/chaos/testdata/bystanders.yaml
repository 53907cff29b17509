# An operator's claim, which tasks may use.
apiVersion: v1
kind: PersistentVolume
metadata: {name: "${NAMESPACE}-operators"}
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Gi}
  claimRef: {namespace: "${NAMESPACE}", name: operators}
  hostPath: {path: "${DIR}/workspaces"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: operators}
spec:
  storageClassName: ""
  volumeName: ${NAMESPACE}-operators
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
---
# The input cache, which is no task's.
apiVersion: v1
kind: PersistentVolume
metadata: {name: "${NAMESPACE}-cache"}
spec: {accessModes: [ReadWriteMany], capacity: {storage: 1Gi}, claimRef: {namespace: "${NAMESPACE}", name: cache}, hostPath: {path: "${DIR}/cache"}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: cache}
spec: {storageClassName: "", volumeName: "${NAMESPACE}-cache", accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
# Look-alikes: the names and the ID of a finished task, without its installation.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: disk-${ID}
  labels: {stowage.dev/task-id: "${ID}"}
spec: {storageClassName: "${NAMESPACE}-a", accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: "${DIR}"}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ${ID}-workspace
  labels: {stowage.dev/task-id: "${ID}"}
spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
# A copy of that task's claim, with all of its marks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ${ID}-workspace-backup
  annotations: {stowage.dev/name: "${ID}-workspace"}
  labels: {stowage.dev/task-id: "${ID}", stowage.dev/installation: "${INSTALLATION}", stowage.dev/worker-uid: copied}
spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
# A PV of that task's from before the Jobs' namespace changed, where a worker Job may retain it.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: earlier-${ID}
  annotations: {stowage.dev/name: "earlier-${ID}", stowage.dev/claim: "${NAMESPACE}-before/${ID}-workspace"}
  labels: {stowage.dev/task-id: "${ID}", stowage.dev/installation: "${INSTALLATION}", stowage.dev/worker-uid: earlier}
spec: {storageClassName: "${NAMESPACE}-c", accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: "${DIR}"}}
---
# A Job of Funnel's.
apiVersion: batch/v1
kind: Job
metadata:
  name: d2f1k8s0c3bs73e5ph4g
  labels: {app: funnel-worker, task-id: d2f1k8s0c3bs73e5ph4g}
spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: funnel-worker, image: funnel}]}}}
---
# Another installation's task, with the same ID.
apiVersion: batch/v1
kind: Job
metadata:
  name: ${ID}
  labels: {stowage.dev/task-id: "${ID}", stowage.dev/installation: elsewhere}
spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: worker, image: theirs}]}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ${ID}-scratch
  labels: {stowage.dev/task-id: "${ID}", stowage.dev/installation: elsewhere, stowage.dev/worker-uid: theirs}
spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: scratch-${ID}
  labels: {stowage.dev/task-id: "${ID}", stowage.dev/installation: elsewhere, stowage.dev/worker-uid: theirs}
spec: {storageClassName: "${NAMESPACE}-b", accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: "${DIR}"}}
