# A worker has no port and no probe: the others take over the leases of one that hangs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: proctor-worker
  labels:
    app.kubernetes.io/component: worker
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/component: worker
    spec:
      # Longer than PROCTOR_DRAIN_SECONDS.
      terminationGracePeriodSeconds: 40
      containers:
        - name: proctor
          image: proctor
          args: [worker]
          # The local judge needs more of both.
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
---
# By CPU, not by queue depth: a queue that waits for an agent's slots gets no shorter with more workers.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: proctor-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: proctor-worker}
  minReplicas: 2
  # Keep (workers + API pods) x 12 under PostgreSQL's max_connections.
  maxReplicas: 5
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
