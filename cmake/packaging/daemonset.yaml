# UNTESTED: this has never been run on a cluster. It is a starting point.
#
# Each node needs the file that `squall fleet add NODE` wrote, as /etc/squall/host.yaml. One Secret
# for them all would give every node the credentials of every other.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: squall-agent
  namespace: squall # must admit privileged pods
spec:
  selector:
    matchLabels: {app: squall-agent}
  template:
    metadata:
      labels: {app: squall-agent}
    spec:
      hostPID: true
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 60
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: squall:local # your own build
          # The runtime kills a container's processes when its first one ends, the warden among
          # them. The agent that replaces it then undoes what the journal lists.
          command: [squall, agent, --join, /etc/squall/host.yaml]
          securityContext:
            privileged: true
          volumeMounts:
            - {name: configuration, mountPath: /etc/squall, readOnly: true}
            - {name: state, mountPath: /var/lib/squall}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: run, mountPath: /run, mountPropagation: HostToContainer}
      volumes:
        - {name: configuration, hostPath: {path: /etc/squall, type: Directory}}
        - {name: state, hostPath: {path: /var/lib/squall, type: DirectoryOrCreate}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: run, hostPath: {path: /run, type: Directory}}
