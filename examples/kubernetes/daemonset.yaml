# Installs jobhook on each node, and serves its metrics on port 9717 at /metrics.txt. The image is any busybox with
# jobhook's tarball unpacked in /opt/jobhook; see the Containerfile beside this.
#
# Whoever may `exec` in these pods is root on the node. To read a report, give the pod that is on the job's node:
#     kubectl -n kube-system exec jobhook-xxxxx -- nsenter -t 1 -m /usr/local/bin/jobhook report default/ci-42
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jobhook
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: jobhook}
  template:
    metadata:
      labels: {app: jobhook}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9717", prometheus.io/path: /metrics.txt}
    spec:
      # jobhook names processes and cgroups as the node does.
      hostPID: true
      volumes:
        - {name: host, hostPath: {path: /}}
      initContainers:
        - name: install
          image: jobhook:0.3.0
          securityContext: {privileged: true}
          volumeMounts: [{name: host, mountPath: /host, mountPropagation: HostToContainer}]
          command:
            - sh
            - -ec
            - |
              # tar replaces each file, and a program that is running can't be overwritten.
              tar -C /opt/jobhook -c bin lib share | tar -C /host/usr/local -x
              before=$(cat /host/etc/containerd/config.toml)
              chroot /host /usr/local/bin/jobhook install containerd
              [ "$before" = "$(cat /host/etc/containerd/config.toml)" ] || chroot /host systemctl restart containerd
      containers:
        - name: metrics
          image: jobhook:0.3.0
          securityContext: {privileged: true}
          ports: [{name: metrics, containerPort: 9717}]
          command:
            - sh
            - -c
            - |
              trap exit TERM
              mkdir -p /www && httpd -p 9717 -h /www
              while :; do
                nsenter -t 1 -m /usr/local/bin/jobhook list --prometheus --since 1d > /www/next && mv /www/next /www/metrics.txt
                sleep "${INTERVAL:-15}" & wait $!
              done
