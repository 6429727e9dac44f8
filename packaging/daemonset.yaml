# Times one function of one container on each labelled node, and serves the figures to Prometheus and pprof.
# Change the image, the node selector, and the last two arguments.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: funclat
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: funclat
  template:
    metadata:
      labels:
        app.kubernetes.io/name: funclat
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # funclat exits on a node that does not run the container, and is then started again.
      nodeSelector:
        funclat: enabled
      # The node's processes lead to its containers, so funclat needs no runtime's socket and no API access.
      hostPID: true
      automountServiceAccountToken: false
      containers:
        - name: funclat
          image: registry.example.com/funclat:0.1.0
          args: ["--listen=0.0.0.0:9464", "--budget=2", "--container=postgres", "PortalRun"]
          securityContext:
            privileged: true
          ports:
            - name: metrics
              containerPort: 9464
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          volumeMounts:
            - name: cgroups
              mountPath: /host/sys/fs/cgroup
              readOnly: true
      volumes:
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
