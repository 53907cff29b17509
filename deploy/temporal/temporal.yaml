# PostgreSQL and Temporal, each in one Pod. See docs/how-to/run-temporal.md.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      containers:
        - name: postgres
          image: postgres:18
          env:
            - {name: POSTGRES_USER, value: temporal}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: postgres, key: password}}}
          readinessProbe: {exec: {command: [pg_isready, --host=127.0.0.1]}}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql}]
  volumeClaimTemplates:
    # This takes the default StorageClass, which must not be one of Stowage's.
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 50Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec: {selector: {app: postgres}, ports: [{port: 5432}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: temporal}
spec:
  # Its services find each other on the loopback interface, so two Pods must never run at once.
  strategy: {type: Recreate}
  selector: {matchLabels: {app: temporal}}
  template:
    metadata: {labels: {app: temporal}}
    spec:
      enableServiceLinks: false
      initContainers:
        - name: schema
          image: temporalio/admin-tools:1.31.2
          command: [sh, /config/schema.sh]
          env: &env
            - {name: SQL_HOST, value: postgres}
            - {name: SQL_USER, value: temporal}
            - {name: SQL_PASSWORD, valueFrom: {secretKeyRef: {name: postgres, key: password}}}
            - {name: CERTIFICATES, value: /certificates}
          volumeMounts: &mounts [{name: config, mountPath: /config}, {name: certificates, mountPath: /certificates}]
      containers:
        - name: temporal
          image: temporalio/server:1.31.2
          command: [temporal-server, --config-file=/config/server.yaml, --allow-no-auth, start]
          env: *env
          readinessProbe: {tcpSocket: {port: 7233}}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
          volumeMounts: *mounts
      volumes:
        - {name: config, configMap: {name: temporal}}
        - {name: certificates, secret: {secretName: temporal}}
---
apiVersion: v1
kind: Service
metadata: {name: temporal}
spec: {selector: {app: temporal}, ports: [{port: 7233}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: temporal}
spec:
  podSelector: {}
  ingress:
    - ports: [{port: 7233}]
    - {ports: [{port: 5432}], from: [{podSelector: {matchLabels: {app: temporal}}}]}
