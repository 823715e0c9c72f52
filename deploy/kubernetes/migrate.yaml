apiVersion: batch/v1
kind: Job
metadata:
  name: proctor-migrate
  labels:
    app.kubernetes.io/component: migrate
spec:
  backoffLimit: 6
  # A job cannot be changed, so it makes way for the next release's.
  ttlSecondsAfterFinished: 60
  template:
    metadata:
      labels:
        app.kubernetes.io/component: migrate
    spec:
      restartPolicy: Never
      containers:
        - name: proctor
          image: proctor
          args: [migrate]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
