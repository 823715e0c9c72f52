# What the API's, the workers' and the migration's pods have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: each
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # They would add variables that start with PROCTOR_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: proctor
          envFrom:
            - configMapRef: {name: proctor}
            - secretRef: {name: proctor}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
