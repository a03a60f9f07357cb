# Two replicas of ../server.js, with a pod for each workspace. Apply rbac.yaml and network-policy.yaml first.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: s3cfs-server
  namespace: s3cfs
spec:
  replicas: 2
  selector:
    matchLabels:
      app: s3cfs-server
  template:
    metadata:
      labels:
        app: s3cfs-server
    spec:
      serviceAccountName: s3cfs-server
      # A close waits up to `storeTimeoutMs`, 30 s, for a store that does not answer.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          # Yours: ../docker/Dockerfile, with kubectl added.
          image: s3cfs-server
          env:
            - name: PROVIDER
              value: '{"type":"kubernetes","image":"node:24","namespace":"s3cfs-sandboxes"}'
            # kubectl keeps a cache there.
            - name: HOME
              value: /var/lib/s3cfs
          # BUCKET, TOKEN, and the AWS_* variables unless the service account has a role.
          envFrom:
            - secretRef:
                name: s3cfs-server
          ports:
            - containerPort: 8080
          readinessProbe:
            httpGet:
              path: /healthz
              port: 8080
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: state
              mountPath: /var/lib/s3cfs
            - name: tmp
              mountPath: /tmp
      # No persistent volume: the bucket has the workspaces, and any replica can adopt a workspace's pod.
      volumes:
        - name: state
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: s3cfs-server
  namespace: s3cfs
spec:
  selector:
    app: s3cfs-server
  ports:
    - port: 80
      targetPort: 8080
